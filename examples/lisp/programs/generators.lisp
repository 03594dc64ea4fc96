; Generators: endless ones, ones that yield from deep in a recursion, and ones that change task.

(define (fibonacci)
  (generator (let loop ((a 0) (b 1))
               (yield a)
               (loop b (+ a b)))))

(define (take wanted from)
  (let loop ((items (vector)))
    (let ((item (if (< (count items) wanted) (next from) #f)))
      (if item (begin (push! items item) (loop items)) items))))

; Nothing finishes this one. The collector takes its stack back.
(print (take 12 (fibonacci)))

; A tree is () or (left item right).
(define (walk tree)
  (if (empty? tree) ()
      (begin (walk (first tree))
             (yield (first (rest tree)))
             (walk (first (rest (rest tree)))))))

(print (take 10 (generator (walk '(((() a ()) b ()) c (() d (() e ())))))))

; A generator may wait, and may use another.
(define (slowly-squared from)
  (generator (let loop ((n (next from)))
               (sleep 0.001)
               (yield (* n n))
               (loop (next from)))))

; Any task may take the next turn.
(define squares (slowly-squared (fibonacci)))
(print (take 3 squares) (await (spawn (take 3 squares))) (take 3 squares))
