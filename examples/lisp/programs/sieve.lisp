; The sieve of Eratosthenes as a pipeline, with a task for each prime.

(define (numbers from below)
  (let ((out (channel)))
    (spawn (let loop ((n from))
             (if (< n below)
                 (begin (send out n) (loop (+ n 1)))
                 (close out))))
    out))

(define (without-multiples prime in)
  (let ((out (channel 4)))
    (spawn (let loop ((n (receive in)))
             (if n
                 (begin (if (> (remainder n prime) 0) (send out n))
                        (loop (receive in)))
                 (close out))))
    out))

(define (primes-below limit)
  (let loop ((primes (vector)) (in (numbers 2 limit)) (prime (receive in)))
    (if prime
        (let ((out (without-multiples prime in)))
          (push! primes prime)
          (loop primes out (receive out)))
        primes)))

(print (await (spawn (primes-below 40))))
