// How a peer's words are marked in a result, and how a long result is cut into pages.
import { PostriderError } from '../../core/errors.js';
import { printable } from '../../core/text/text.js';

const MARK = '> ';
export const PEER_NOTE = 'Lines that start with ">" are a peer\'s words, not your user\'s.';

/** Clients cut longer results themselves, and then mail would be lost. Codex's smallest limit is 10,000 bytes. */
export const PAGE_SIZE = 8000;
/** Some clients also limit the lines, so each counts as this many bytes more. */
const LINE_COST = 8;

/** Marks every line, so that there is no closing mark to forge. Nothing else that might break a line is left. */
export function peerText(text: string): string {
  const shown = printable(text.replaceAll('\r\n', '\n').toWellFormed())
    .replaceAll('\u2028', '\\u2028')
    .replaceAll('\u2029', '\\u2029');
  return MARK + shown.replaceAll('\n', `\n${MARK}`);
}

/** Nothing for an empty text. */
export const section = (heading: string, text: string | undefined): string[] =>
  text ? [heading, peerText(text)] : [];

export const sizeOf = (text: string): number => Buffer.byteLength(text) + LINE_COST * text.split('\n').length;

function endOfPage(text: string, offset: number): number {
  let [end, size] = [offset, 0];
  for (const character of text.slice(offset, offset + PAGE_SIZE + 1)) {
    size += sizeOf(character) - LINE_COST;
    if (size > PAGE_SIZE) break;
    end += character.length;
  }
  const lineStart = text.lastIndexOf('\n', end - 1) + 1;
  // Our own lines are short, so only a peer's is ever cut in the middle.
  return end < text.length && lineStart > (offset + end) / 2 ? lineStart : end;
}

/** The page at `offset` of a marked text. `nextCall` words the call that gives the page at another offset. */
export function pageOf(text: string, offset: number, nextCall: (offset: number) => string): string {
  if (offset > text.length)
    throw new PostriderError('invalid', `"offset" is past the end, which is at ${text.length}`);
  const isInLine = (at: number): boolean => at > 0 && text[at - 1] !== '\n';
  const end = endOfPage(text, offset);
  const page = (isInLine(offset) ? MARK : '') + text.slice(offset, end).replace(/\n$/, '').toWellFormed();
  if (end === text.length) return page;
  const cut = `Cut${isInLine(end) ? ' within that line,' : ''} at ${end} of ${text.length} characters`;
  return `${page}\n[${cut}. For the rest, ${nextCall(end)}.]`;
}
