# Builds, sorts and groups records of text, as a configuration does. Usage: --arg size N
{ size }:
with builtins;
let
  mod = a: b: a - a / b * b;
  record = round: n: rec {
    key = mod (n * 7919 + round * 31) 10007;
    name = "package-${toString key}";
    flags = map (flag: "--${flag}=${toString (mod key 13)}") [ "prefix" "with" "enable" ];
    meta = { inherit name round; weight = stringLength (concatStringsSep " " flags); };
  };
  insert = tree: value:
    if tree == null then { inherit value; left = null; right = null; }
    else if value < tree.value then
      let left = insert tree.left value; in seq left (tree // { inherit left; })
    else let right = insert tree.right value; in seq right (tree // { inherit right; });
  depth = tree:
    if tree == null then 0
    else let l = depth tree.left; r = depth tree.right; in 1 + (if l > r then l else r);
  descend = n: if n == 0 then 0 else length (genList (x: x) 8) + descend (n - 1);
  round = n:
    let
      records = sort (a: b: a.key < b.key) (genList (record n) 4000);
      byName = listToAttrs (map (r: { inherit (r) name; value = r; }) records);
      weights = mapAttrs (_: r: r.meta.weight) byName;
      tree = foldl' insert null (genList (k: (record n k).key) 4000);
      closure = genericClosure {
        startSet = [ { key = n; } ];
        operator = { key }: [ { key = mod (key * 2) 997; } { key = mod (key + 3) 997; } ];
      };
    in hashString "md5" (toJSON [ weights (depth tree) (length closure) ]);
in
{
  digest = foldl' (sum: n: hashString "md5" (sum + round n)) "" (genList (n: n) size);
  deep = descend 30000;
}
