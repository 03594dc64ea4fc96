; An error reaches the nearest try, wherever it was thrown.

(define (say where) (lambda (message) (print where message)))

(try (+ 1 'two) (say "in a builtin:"))
(try (await (spawn (/ 1 0))) (say "in a task:"))
(try (parallel 8 (lambda (i) (parallel 8 (lambda (j) (if (= (* i j) 49) (error "7 by 7"))))))
     (say "in nested loops:"))

(define counting (generator (try (begin (yield 1) (error "caught inside")) yield)
                            (error "not caught")))
(print (await (spawn (next counting))) (next counting))
(try (next counting) (say "in a generator:"))
(print "which has ended:" (next counting))

(try (finally (error "passing through") (print "cleaning up")) (say "after finally:"))

(define (dive) (dive) 'never)
(try (dive) (say "recursion:"))
(try (await (spawn (dive))) (say "in a task:"))
(try (parallel 4 (lambda (i) (dive))) (say "in a loop:"))
(try (next (generator (dive))) (say "in a generator:"))
