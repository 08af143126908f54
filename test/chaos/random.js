import { createHash } from 'node:crypto';

/** The same labels give the same draws. */
export function randomFrom(...labels) {
  let draws = 0;
  const fraction = () =>
    createHash('sha256').update(`${labels}/${draws++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (least, most) => least + Math.floor(fraction() * (most - least + 1));
  return {
    between,
    chance: (share) => fraction() < share,
    pick: (items) => items[between(0, items.length - 1)],
    shuffled: (items) =>
      items
        .map((item) => [fraction(), item])
        .sort(([one], [other]) => one - other)
        .map(([, item]) => item),
  };
}
