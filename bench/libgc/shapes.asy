// Builds trees, arrays and paths, and prints sums of them. Usage: asy -user size=N
int size;
usersetting();

struct Node {
  Node left, right;
  real weight;
}

Node grow(int depth, real weight) {
  Node node = new Node;
  node.weight = weight;
  if (depth > 0) {
    node.left = grow(depth - 1, weight / 2);
    node.right = grow(depth - 1, weight / 3);
  }
  return node;
}

real total(Node node) {
  return node == null ? 0 : node.weight + total(node.left) + total(node.right);
}

Node kept = grow(14, 1);
for (int round = 0; round < size; ++round) {
  pair[] points = sequence(new pair(int n) { return (1 + n / 50) * dir(7 * n + round); }, 300);
  guide spiral;
  for (pair point : points) spiral = spiral .. point;
  path turned = rotate(round) * spiral;
  real[][] rows;
  for (int n = 0; n < 200; ++n) rows.push(map(sin, n * uniform(0, 1, 40)));
  string[] words;
  for (int n = 0; n < 1000; ++n) words.push("w" + string((n * 7919 + round) % 1009));
  write(round, total(grow(12, round)), length(subpath(turned, 10, 200)), sum(sort(rows)[7]));
  write(sort(words)[round % 1000]);
}
write(total(kept));
