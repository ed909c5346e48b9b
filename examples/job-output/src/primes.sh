# Finds the primes between 1,000,000 and 1,002,000, slowly enough to watch.
echo "searching, as process $$" >&2
n=1000001
while [ "$n" -lt 1002000 ]; do
  d=3
  while [ $((d * d)) -le "$n" ] && [ $((n % d)) -ne 0 ]; do d=$((d + 2)); done
  if [ $((d * d)) -gt "$n" ]; then
    echo "$n is prime"
    sleep 0.2
  fi
  n=$((n + 2))
done
