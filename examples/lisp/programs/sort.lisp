; Closures as the comparison of the C library's qsort.

(define numbers (parallel 12 (lambda (i) (remainder (* i 37) 23))))
(define (by key) (lambda (a b) (- (key a) (key b))))

(print numbers)
(print (sort numbers -))
(print (parallel 3 (lambda (k) (sort (vector 3 1 2) (by (lambda (n) (remainder (+ n k) 3)))))))

; The comparison may wait, and sort.
(define (least items) (get (sort items -) 0))
(print (sort (vector (vector 9 4) (vector 7 8) (vector 5 1))
             (by (lambda (items) (await (spawn (least items)))))))

; An error jumps out through qsort. A generator cannot yield while it is inside one, so this also
; shows that the jump has left nothing behind.
(define results (generator (yield (try (sort (vector 2 "one" 3) -) (lambda (message) message)))
                           (yield (sort (vector 2 1.5 3) -))))
(print (next results))
(print (next results))
