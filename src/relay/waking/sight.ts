// What one look at a pane allows, and what it says of a text that is on its way in.
import { hashOf } from '../../identity/secrets.js';
import type { Prompt } from '../../layouts/waking.js';
import { asPasted, type PaneView } from '../../platform/tmux.js';
import type { Foreground } from './foreground.js';
import type { Screen } from './screen.js';

/** BSD's limit for a terminal that hands over whole lines. Linux's is four times that. */
const LONGEST_LINE_BYTES = 1023;
/** How agents show a long paste. */
const FOLDED_PASTE = /\[Pasted [^\]]*\][\s│┃|]*$/i;

/** A text on its way into a pane. Each step is journaled before it is taken. */
export interface Attempt {
  key: string;
  isMessage: boolean;
  /** `ignored`: the text stayed in the input after every Enter. */
  step: 'pasting' | 'pasted' | 'entering' | 'ignored';
  /** The pane and the program in it. */
  reader: string;
  /** A hash of the screen before the paste. */
  before: string;
  /** The input line after it. */
  inputLine?: string;
}

export type Sight = Screen & { pane: PaneView; foreground: Foreground; reader: string };

export function obstacleIn({ pane, foreground }: Sight): string | undefined {
  if (pane.isDeaf) return 'it is dead, or its input is turned off';
  return foreground.objection ?? (pane.isInMode ? 'it is in copy mode' : undefined);
}

export function whyNotIdle(sight: Sight): string | undefined {
  const obstacle = obstacleIn(sight);
  if (obstacle) return obstacle;
  if (sight.shows) return sight.shows === 'busy' ? 'it is busy' : 'it shows a dialog';
  return sight.isInputEmpty ? undefined : 'it has a half-typed line, or no prompt (relay.wake.prompt)';
}

export function whyUnfit({ foreground }: Sight, { text }: Prompt): string | undefined {
  const isLong = (line: string): boolean => Buffer.byteLength(line) > LONGEST_LINE_BYTES;
  return foreground.readsLines && asPasted(text).split('\n').some(isLong)
    ? 'its program reads whole lines, and the terminal would cut the message short'
    : undefined;
}

/** A frozen program reads the paste when it thaws, and would then have the message twice. A reminder twice does no harm. */
export function mayYetAppear({ isMessage, step, inputLine, before }: Attempt, { text }: Sight): boolean {
  return isMessage && step === 'pasted' && inputLine === undefined && before === hashOf(text);
}

export function isInInput({ inputLine }: Attempt, sight: Sight): boolean {
  if (sight.isInputEmpty || sight.inputLine === undefined) return false;
  if (sight.endsWithTail) return true;
  return inputLine === undefined ? FOLDED_PASTE.test(sight.inputLine) : inputLine === sight.inputLine;
}

/** For an attempt that nobody has been watching. */
export function wasSubmitted(attempt: Attempt, sight: Sight): boolean {
  if (!hasLeftInput(attempt, sight)) return false;
  // A text that was stuck may as well have been cleared away, so it takes a sign that the agent got it.
  return (
    attempt.step === 'entering' || (attempt.step === 'ignored' && (sight.hasEcho || sight.shows === 'busy'))
  );
}

export function hasLeftInput({ inputLine }: Attempt, sight: Sight): boolean {
  return sight.isInputEmpty || (sight.shows !== undefined && sight.inputLine !== inputLine);
}
