# Steps through the six calls of every_entry_returns (unwinding.c). At each instruction, the stub's
# included, gdb must find its way back to the test.
break *call_through
run
set $calls = 0
while $calls < 6
  while *(int *)&returns == $calls
    if !$_any_caller_is("every_entry_returns", 10)
      backtrace
      quit 1
    end
    stepi
  end
  set $calls = $calls + 1
  if $calls < 6
    continue
  end
end
echo every step had a whole backtrace\n
kill
