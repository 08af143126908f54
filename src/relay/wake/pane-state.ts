// What one look at a pane allows, and what it says of a text that is on its way in.
import { hashOf } from '../../identity/secrets.js';
import type { Prompt } from '../../layouts/port/waking.js';
import { asPasted, type PaneView } from '../../platform/process/tmux.js';
import type { Foreground } from './foreground.js';
import { type WakeBlocker, OBSTACLES } from './blockers.js';
import type { Screen } from './screen.js';

/** BSD's limit for a terminal that hands over whole lines. Linux's is four times that. */
const LONGEST_LINE_BYTES = 1023;
/** How agents show a long paste. */
const FOLDED_PASTE = /\[Pasted? [^\]]*\][\s│┃|]*$/i;

/** A text on its way into a pane. Each step is journaled before it is taken. */
export interface WakeAttempt {
  key: string;
  isMessage: boolean;
  /** `ignored`: the text stayed in the input after every Enter. */
  step: 'pasting' | 'pasted' | 'entering' | 'ignored';
  /** The pane and the program in it. */
  reader: string;
  /** That program's process, if it is known. */
  instance?: string;
  /** The terminal echoed the text, so seeing it come and go says nothing of the program. */
  wasEchoed?: boolean;
  /** A hash of the screen before the paste. */
  before: string;
  /** The input line after it. */
  inputLine?: string;
}

export type PaneState = Screen & { pane: PaneView; foreground: Foreground; reader: string };

export function blockerIn({ pane, foreground }: PaneState): WakeBlocker | undefined {
  if (pane.isDeaf) return OBSTACLES.deaf;
  return foreground.objection ?? (pane.isInMode ? OBSTACLES.copyMode : undefined);
}

export function whyNotIdle(sight: PaneState): WakeBlocker | undefined {
  const { shows, foreground, isInputEmpty } = sight;
  const shown = shows && OBSTACLES[shows];
  return blockerIn(sight) ?? foreground.unready ?? shown ?? (isInputEmpty ? undefined : OBSTACLES.draft);
}

export function whyUnfit({ foreground }: PaneState, { text }: Prompt): WakeBlocker | undefined {
  const isLong = (line: string): boolean => Buffer.byteLength(line) > LONGEST_LINE_BYTES;
  return foreground.readsLines && asPasted(text).split('\n').some(isLong) ? OBSTACLES.longLine : undefined;
}

/** Whether the program that was given the text is still there, and can be seen. */
export function isSameReader({ reader, instance, wasEchoed }: WakeAttempt, sight: PaneState): boolean {
  const { foreground } = sight;
  // A program that turns to single keys may throw away what was typed before.
  if (reader !== sight.reader || (wasEchoed && !foreground.echoes) || blockerIn(sight)) return false;
  return instance === undefined || instance === foreground.instance;
}

/** A frozen program reads the paste when it thaws, and would then have the message twice. A reminder twice does no harm. */
export function mayYetAppear(
  { isMessage, step, inputLine, before }: WakeAttempt,
  { text }: PaneState,
): boolean {
  return isMessage && step === 'pasted' && inputLine === undefined && before === hashOf(text);
}

export function isInInput({ inputLine, wasEchoed, step }: WakeAttempt, sight: PaneState): boolean {
  // The terminal holds its last line, whatever the program has printed in answer to the others.
  if (wasEchoed && step === 'pasted') return true;
  if (sight.isInputEmpty || sight.inputLine === undefined) return false;
  if (sight.endsWithTail) return true;
  return inputLine === undefined ? FOLDED_PASTE.test(sight.inputLine) : inputLine === sight.inputLine;
}

/** The text may still lie unread in the terminal, and a second copy would lie behind it. */
export function mayYetBeRead({ isMessage, wasEchoed, step }: WakeAttempt): boolean {
  return isMessage && wasEchoed === true && (step === 'entering' || step === 'ignored');
}

/** For an attempt that nobody has been watching. */
export function wasSubmitted(attempt: WakeAttempt, sight: PaneState): boolean {
  if (attempt.step === 'pasting' || attempt.step === 'pasted' || !hasLeftInput(attempt, sight)) return false;
  // The text may as well have been cleared away, so it takes a sign that the agent got it.
  return mayYetBeRead(attempt) || sight.hasEcho || sight.shows === 'busy';
}

export function hasLeftInput({ inputLine, isMessage, wasEchoed }: WakeAttempt, sight: PaneState): boolean {
  const { isInputEmpty, hasMarker, hasEcho, shows } = sight;
  // Only the program can have printed a new prompt, or a sign of work below the text.
  if (isMessage && wasEchoed) return (isInputEmpty && hasMarker) || (hasEcho && shows === 'busy');
  return isInputEmpty || (shows !== undefined && sight.inputLine !== inputLine);
}
