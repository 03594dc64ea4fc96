; Counts the ways to place queens on a board so that none attacks another, with a loop in a loop.

(define size 4)

(define (safe? column placed)
  (let check ((others placed) (distance 1))
    (if (empty? others) #t
        (= (first others) column) #f
        (= (first others) (+ column distance)) #f
        (= (first others) (- column distance)) #f
        (check (rest others) (+ distance 1)))))

(define (sum numbers)
  (let add ((index 0) (total 0))
    (if (= index (count numbers)) total
        (add (+ index 1) (+ total (get numbers index))))))

; The ways to go on from the rows so far, for each column of the next row.
(define (ways row placed)
  (parallel size
    (lambda (column)
      (if (safe? column placed)
          (if (= (+ row 1) size) 1 (sum (ways (+ row 1) (cons column placed))))
          0))))

(define by-column (ways 0 '()))
(print "by first column:" by-column)
(print "in all:" (sum by-column))
