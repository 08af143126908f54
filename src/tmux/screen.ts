// What a pane's text says about its agent.
import type { PaneView } from '../platform/process/tmux.js';
import type { WakeSettings } from '../config/wake-settings.js';
import { findInputBox } from './input-box.js';
import { type ScreenSign, signIn } from './signs.js';
import { decodeLines, type StyledLine } from './styled-lines.js';

const TAIL_LENGTH = 40;
const BORDERS = /[\s│┃|]/g;
const MARKER = /^[\s│┃|]*[>❯›»](\s|$)/;

export interface Screen {
  /** The line on which the agent takes input, if one can be found. */
  inputLine?: string;
  isInputEmpty: boolean;
  hasBox: boolean;
  /** Whether that line starts with a prompt marker. */
  hasMarker: boolean;
  /** Whether the input ends as the waker's last text did. */
  endsWithTail: boolean;
  /** Whether that text is on the screen above the input. */
  hasEcho: boolean;
  shows?: ScreenSign;
  text: string;
  /** What stays the same while the agent is idle. A clock below the input is no part of it. */
  picture: string;
}

/** Drops the spaces and borders that an input box adds as it wraps a text. */
const withoutBorders = (text: string): string => text.replace(BORDERS, '');

/** Enough of a text's end to find it on a screen. */
export const tailOf = (text: string): string =>
  withoutBorders(text.slice(-10 * TAIL_LENGTH)).slice(-TAIL_LENGTH);

type Input = Pick<Screen, 'isInputEmpty'> & { row: number };

/** For a program that draws no box. */
function bareInput(lines: StyledLine[], cursor: PaneView['cursor'], { prompt }: WakeSettings): Input {
  const marker = prompt ?? MARKER;
  // A program that draws its own cursor leaves the real one anywhere.
  const row = cursor.isShown ? cursor.y : lines.findLastIndex(({ plain }) => marker.test(plain));
  const line = lines[row];
  if (!line) return { row: lines.length, isInputEmpty: false };
  const start = marker.exec(line.plain)?.[0].length;
  if (start === undefined) return { row, isInputEmpty: cursor.x === 0 && line.plain.trim() === '' };
  // With no cursor on it, a line that starts with `>` may as well be a quotation above a dialog.
  const hasCursor = cursor.isShown
    ? cursor.x <= start + 1
    : prompt !== undefined || cursor.y === row || line.drawnCursor !== undefined;
  return { row, isInputEmpty: hasCursor && withoutBorders(line.solid.slice(start)) === '' };
}

/** The last row on which the tail ends, or -1. */
function rowOfEcho(lines: string[], tail: string): number {
  let [seen, row] = ['', -1];
  for (const [index, line] of lines.entries()) {
    seen = (seen + withoutBorders(line)).slice(-TAIL_LENGTH);
    if (tail !== '' && withoutBorders(line) !== '' && seen.endsWith(tail)) row = index;
  }
  return row;
}

/** `tail` is of the last text that the waker typed. The lines down to its echo are old, and are ignored. */
export function readScreen(
  { lines: captured, cursor }: Pick<PaneView, 'lines' | 'cursor'>,
  settings: WakeSettings,
  tail = '',
): Screen {
  const marker = settings.prompt ?? MARKER;
  const styled = decodeLines(captured);
  const box = findInputBox(styled, cursor, marker);
  const { row, isInputEmpty } = box
    ? { row: box.row, isInputEmpty: box.isEmpty }
    : bareInput(styled, cursor, settings);
  const lines = styled.map(({ plain }) => plain.slice(0, box?.right));
  const inputLine = lines[row];
  const end = box?.bottom ?? lines.length;
  const echoRow = rowOfEcho(lines.slice(0, end), tail);

  const between = (from: number, to: number): StyledLine[] =>
    styled.slice(Math.max(from, echoRow + 1), to).filter(({ plain }) => plain.trim() !== '');
  const above = between(0, box ? box.top + 1 : row);
  const surroundings = {
    above: above.slice(Math.max(0, above.length - settings.nearLines)),
    input: between(box ? box.top + 1 : row, end),
    footer: box && between(end, lines.length),
  };
  return {
    inputLine,
    isInputEmpty,
    hasBox: box !== undefined,
    hasMarker: inputLine !== undefined && marker.test(inputLine),
    endsWithTail:
      inputLine !== undefined &&
      echoRow >= 0 &&
      // An Enter may have become a new line in the input.
      (echoRow >= row || lines.slice(echoRow + 1, row + 1).every((line) => withoutBorders(line) === '')),
    hasEcho: echoRow >= 0 && echoRow < row,
    shows: signIn(surroundings, settings),
    text: styled.map(({ plain }) => plain).join('\n'),
    picture: lines.map((line, index) => (index > row ? line.replace(/\d+/g, '0') : line)).join('\n'),
  };
}
