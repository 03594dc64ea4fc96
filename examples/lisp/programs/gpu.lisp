; Arrays on the GPU. Each body of the loop may have a stream of its own, and all read one array.

(define xs (upload (parallel 300 (lambda (i) i))))

; Adds xs to itself this many times.
(define (multiple times)
  (let loop ((left times) (total xs))
    (if (= left 0) total
        (loop (- left 1) (gpu-map "x + y" total xs)))))

(define multiples (parallel 4 multiple))
(define total (await (spawn (gpu-map "x + y" (get multiples 2) (get multiples 3)))))

(define sevens (download total))
(print (count sevens) (get sevens 1) (get sevens 299))
(print (download (gpu-map "x * x / 2" (upload (vector 1 2 3.5)))))
