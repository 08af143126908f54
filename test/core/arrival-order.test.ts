import fc from 'fast-check';
import { expect, test } from 'vitest';
import { ArrivalOrder } from '../../src/core/mail/arrival-order.js';

function letThrough(arrivals) {
  const passed = [];
  const order = new ArrivalOrder((id) => passed.includes(id));
  for (const message of arrivals) passed.push(...order.admit({ ...message }).map(({ id }) => id));
  return passed;
}

test('a chain comes out once and in order, however it is shuffled and repeated', () => {
  const chain = Array.from({ length: 12 }, (_, n) => ({
    id: `m${n}`,
    previous: n ? `m${n - 1}` : undefined,
  }));
  const thrice = [...chain, ...chain, ...chain];
  const arrivals = fc.shuffledSubarray(thrice, { minLength: thrice.length });
  fc.assert(
    fc.property(arrivals, (shuffled) => {
      expect(letThrough(shuffled)).toEqual(chain.map(({ id }) => id));
    }),
    { seed: 1 },
  );
});

test('a resent message that no longer names a lost predecessor frees those behind it', () => {
  const stuck = [
    { id: 'b', previous: 'lost' },
    { id: 'c', previous: 'b' },
  ];
  expect(letThrough(stuck)).toEqual([]);
  expect(letThrough([...stuck, { id: 'b' }])).toEqual(['b', 'c']);
});

test('messages that name each other are held, and hold up nothing else', () => {
  expect(letThrough([{ id: 'a', previous: 'b' }, { id: 'b', previous: 'a' }, { id: 'c' }])).toEqual(['c']);
});
