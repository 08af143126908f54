// What a pane's text says about its agent.
import type { PaneView } from '../platform/process/tmux.js';
import type { WakeSettings } from '../config/wake-settings.js';

const TAIL_LENGTH = 40;
const BORDERS = /[\s│┃|]/g;

export interface Screen {
  /** The line on which the agent takes input, if one can be found. */
  inputLine?: string;
  isInputEmpty: boolean;
  /** Whether that line starts with a prompt marker. */
  hasMarker: boolean;
  /** Whether the input ends as the waker's last text did. */
  endsWithTail: boolean;
  /** Whether that text is on the screen above the input. */
  hasEcho: boolean;
  shows?: 'busy' | 'dialog';
  text: string;
}

/** Drops the spaces and borders that an input box adds as it wraps a text. */
const withoutBorders = (text: string): string => text.replace(BORDERS, '');

/** Enough of a text's end to find it on a screen. */
export const tailOf = (text: string): string =>
  withoutBorders(text.slice(-10 * TAIL_LENGTH)).slice(-TAIL_LENGTH);

/** Each line as it reads, and with blanks for faint text, which is how an empty input shows a suggestion. */
function decode(lines: string[]): { plain: string; solid: string }[] {
  const style = { faint: false, grey: false, inverse: false };
  return lines.map((line) => {
    let [plain, solid, wasCursor] = ['', '', false];
    // eslint-disable-next-line no-control-regex -- these are the sequences that capture-pane prints
    for (const [, codes, text] of line.matchAll(/\x1b\[([\d;:]*)m|\x1b\].*?\x1b\\|([^\x1b\x0e\x0f]+)/g)) {
      for (const [code] of codes?.matchAll(/[345]8;5;\d+|[345]8;2;\d+;\d+;\d+|[\d:]+|^$/g) ?? []) {
        if (['', '0', '2', '22'].includes(code)) style.faint = code === '2';
        if (['', '0', '7', '27'].includes(code)) style.inverse = code === '7';
        if (/^(0?|[39]\d(;.*)?)$/.test(code)) style.grey = code === '90';
      }
      if (text === undefined) continue;
      const isFaint = style.faint || style.grey;
      // A cursor that the program draws itself sits on the suggestion's first letter.
      if (isFaint && wasCursor) solid = `${solid.slice(0, -1)} `;
      plain += text;
      solid += isFaint ? ' '.repeat(text.length) : text;
      wasCursor = style.inverse && text.length === 1;
    }
    return { plain, solid };
  });
}

/** `tail` is of the last text that the waker typed. The lines down to its echo are old, and are ignored. */
export function readScreen(
  { lines: styled, cursor }: Pick<PaneView, 'lines' | 'cursor'>,
  settings: WakeSettings,
  tail = '',
): Screen {
  const decoded = decode(styled);
  const lines = decoded.map(({ plain }) => plain);
  // A program that draws its own cursor leaves the real one anywhere.
  const row = cursor.isShown ? cursor.y : lines.findLastIndex((line) => settings.prompt.test(line));
  const input = decoded[row];
  const markerLength = input && settings.prompt.exec(input.plain)?.[0].length;
  const isInputEmpty =
    input !== undefined &&
    (markerLength === undefined
      ? cursor.x === 0 && input.plain.trim() === ''
      : withoutBorders(input.solid.slice(markerLength)) === '' &&
        (!cursor.isShown || cursor.x <= markerLength + 1));

  let [seen, echoRow] = ['', -1];
  for (const [index, line] of lines.entries()) {
    seen = (seen + withoutBorders(line)).slice(-TAIL_LENGTH);
    if (tail !== '' && withoutBorders(line) !== '' && seen.endsWith(tail)) echoRow = index;
  }
  const anchor = input ? row : lines.length;
  const above = lines.slice(echoRow + 1, anchor).filter((line) => line.trim() !== '');
  const near = [
    ...above.slice(Math.max(0, above.length - settings.nearLines)),
    ...lines.slice(Math.max(anchor, echoRow + 1)),
  ];
  const matches = (patterns: RegExp[]): boolean =>
    near.some((line) => patterns.some((pattern) => pattern.test(line)));
  return {
    inputLine: input?.plain,
    isInputEmpty,
    hasMarker: markerLength !== undefined,
    endsWithTail:
      input !== undefined &&
      echoRow >= 0 &&
      // An Enter may have become a new line in the input.
      (echoRow >= row || lines.slice(echoRow + 1, row + 1).every((line) => withoutBorders(line) === '')),
    hasEcho: echoRow >= 0 && echoRow < anchor,
    shows: matches(settings.dialog) ? 'dialog' : matches(settings.busy) ? 'busy' : undefined,
    text: lines.join('\n'),
  };
}
