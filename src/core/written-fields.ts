// Keys and values as people and models write them. See docs/written-files.md.
import { z } from 'zod';
import { PostriderError } from './errors.js';
import { DEFAULT_PRIORITY, prioritySchema } from './message.js';
import { quoted } from './text.js';

const PRIORITY_WORDS = new Map([
  ['urgent', 0],
  ['high', 10],
  ['normal', DEFAULT_PRIORITY],
  ['low', 90],
]);
export const WRITTEN_PRIORITY_RULE =
  'must be a whole number from 0 (first) to 99, or urgent, high, normal or low';

/** Reads `5`, `"05"`, `" 5 "` or a word such as `"High"`. */
export function priorityIn(value: unknown): number | undefined {
  if (typeof value !== 'string') return prioritySchema.safeParse(value).data;
  const text = value.trim().toLowerCase();
  return /^\d+$/.test(text) ? priorityIn(Number(text)) : PRIORITY_WORDS.get(text);
}

export const writtenPrioritySchema = z.preprocess(
  (value) => priorityIn(value) ?? NaN,
  z.number(WRITTEN_PRIORITY_RULE),
);

/** The known word that differs from this one by letter case at most. */
export function knownAs<Word extends string>(written: string, known: readonly Word[]): Word | undefined {
  const lower = written.toLowerCase();
  return known.find((word) => word === written) ?? known.find((word) => word.toLowerCase() === lower);
}

/** Like `withKnownKeys`, for members in their written order. These can also hold the very same key twice. */
export function withKnownNames<Value>(
  members: Iterable<readonly [key: string, value: Value]>,
  knownKeys: readonly string[],
  what: string,
): [key: string, value: Value][] {
  const spellings = new Map<string, string>();
  return Array.from(members, ([written, value]) => {
    const key = knownAs(written, knownKeys) ?? written;
    const earlier = spellings.get(key);
    if (earlier !== undefined) {
      const both = earlier === written ? '' : `, as ${quoted(earlier)} and as ${quoted(written)}`;
      throw new PostriderError('invalid', `${what} has the key ${quoted(key)} twice${both}`);
    }
    spellings.set(key, written);
    return [key, value];
  });
}

/** A copy in which known keys have their own letter case. Throws if two keys are then the same. */
export function withKnownKeys(
  object: object,
  knownKeys: readonly string[],
  what: string,
): Record<string, unknown> {
  return Object.fromEntries(withKnownNames(Object.entries(object), knownKeys, what));
}
