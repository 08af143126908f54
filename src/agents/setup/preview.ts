// What a dry run shows. A client's settings may hold secrets, so none of the text that stays is shown, even where it
// shares a line with the change.
import { diffArrays, formatPatch, FILE_HEADERS_ONLY, structuredPatch } from 'diff';
import type { SettingsEdit } from '../port.js';

/** A string is one token, so that no part of it counts as changed by itself. */
const tokensOf = (lines: string[], sign: string): string[] =>
  lines
    .flatMap((line) => (line.startsWith(sign) ? line.slice(1) : []))
    .flatMap((line) => `${line}\n`.match(/"(?:[^"\\\n]|\\.)*"|\w+|[^]/gu) ?? []);

const hidden = (text: string): string =>
  text.replace(/\S.*/g, (rest) => (/^[\s{}[\],]*$/.test(rest) ? rest : '…'));

function withoutKeptText(lines: string[]): string[] {
  const parts = diffArrays(tokensOf(lines, '-'), tokensOf(lines, '+'));
  const side = (sign: string, otherSide: 'added' | 'removed'): string[] =>
    parts
      .filter((part) => !part[otherSide])
      .map(({ added, removed, value }) => (added || removed ? value.join('') : hidden(value.join(''))))
      .join('')
      .split('\n')
      .slice(0, -1)
      .map((line) => sign + line);
  return [...side('-', 'added'), ...side('+', 'removed')];
}

export function diffOf({ path, before, after }: SettingsEdit): string {
  const nameOf = (text: string | undefined): string => (text === undefined ? '/dev/null' : path);
  const patch = structuredPatch(
    nameOf(before),
    nameOf(after),
    before ?? '',
    after ?? '',
    undefined,
    undefined,
    {
      context: 0,
    },
  );
  const hunks = patch.hunks.map((hunk) => ({ ...hunk, lines: withoutKeptText(hunk.lines) }));
  return formatPatch({ ...patch, hunks }, FILE_HEADERS_ONLY);
}
