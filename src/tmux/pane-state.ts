// Decides from one reading of a pane whether a text may be typed, and how far an earlier text has got.
import type { WakeSettings } from '../config/wake-settings.js';
import { hashOf } from '../identity/secrets.js';
import { asPasted, type PaneView } from '../platform/process/tmux.js';
import type { Foreground } from './foreground.js';
import { type WakeBlocker, BLOCKERS } from './blockers.js';
import type { Screen } from './screen.js';
import { looksUnfinished } from './signs.js';

/** BSD's limit for a terminal that hands over whole lines. Linux's is four times that. */
const MAX_LINE_BYTES = 1023;
/** Agents draw their box some seconds before they have started, and may then put a dialog in its place. */
const STARTING_FACTOR = 4;
/** How agents show a long paste. */
const FOLDED_PASTE = /\[Pasted? [^\]]*\][\s│┃|]*$/i;

export interface PanePrompt {
  /** The same for as long as the same mail waits. */
  key: string;
  text: string;
  /** The text is the message itself, and must go in just once. A repeated reminder does no harm. */
  isMessage: boolean;
}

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
  /** The text's end, by which it is recognized on the screen. */
  tail?: string;
  /** The input line after the paste. */
  inputLine?: string;
}

export type PaneState = Screen & { pane: PaneView; foreground: Foreground; reader: string };

function blockerIn({ pane, foreground }: PaneState): WakeBlocker | undefined {
  if (pane.ignoresInput) return BLOCKERS.inputOff;
  return foreground.notAgent ?? (pane.isInMode ? BLOCKERS.copyMode : undefined);
}

function whyInputNotReady({
  isInputEmpty,
  hasBox,
  hasMarker,
  text,
  foreground,
}: PaneState): WakeBlocker | undefined {
  if (!isInputEmpty) return BLOCKERS.draft;
  if (!foreground.isYoung) return undefined;
  // An agent that has drawn nothing yet also has its cursor at the start of a blank line.
  if (!hasBox && !hasMarker) return BLOCKERS.draft;
  return looksUnfinished(text) ? BLOCKERS.starting : undefined;
}

export function whyNotIdle(state: PaneState): WakeBlocker | undefined {
  const { shows, foreground } = state;
  return blockerIn(state) ?? foreground.notReady ?? (shows ? BLOCKERS[shows] : whyInputNotReady(state));
}

/** How long an idle screen must stay the same. An empty list of `busy` patterns says that work is no obstacle. */
export function stillnessFor({ hasBox, foreground }: PaneState, { stillFor, busy }: WakeSettings): number {
  if (busy?.length === 0) return 0;
  return hasBox && foreground.isYoung ? STARTING_FACTOR * stillFor : stillFor;
}

export function whyTooLong({ foreground }: PaneState, { text }: PanePrompt): WakeBlocker | undefined {
  const isLong = (line: string): boolean => Buffer.byteLength(line) > MAX_LINE_BYTES;
  return foreground.readsLines && asPasted(text).split('\n').some(isLong) ? BLOCKERS.longLine : undefined;
}

/** Whether the program that was given the text is still there, and can be seen. */
export function isSameReader({ reader, instance, wasEchoed }: WakeAttempt, state: PaneState): boolean {
  const { foreground } = state;
  // A program that turns to single keys may throw away what was typed before.
  if (reader !== state.reader || (wasEchoed && !foreground.echoes) || blockerIn(state)) return false;
  return instance === undefined || instance === foreground.instance;
}

/** A frozen program reads the paste when it thaws, and would then have the message twice. */
export function mayYetAppear(
  { isMessage, step, inputLine, before }: WakeAttempt,
  { text }: PaneState,
): boolean {
  return isMessage && step === 'pasted' && inputLine === undefined && before === hashOf(text);
}

export function isInInput({ inputLine, wasEchoed, step }: WakeAttempt, state: PaneState): boolean {
  // The terminal holds its last line, whatever the program has printed in answer to the others.
  if (wasEchoed && step === 'pasted') return true;
  if (state.isInputEmpty || state.inputLine === undefined) return false;
  if (state.endsWithTail) return true;
  return inputLine === undefined ? FOLDED_PASTE.test(state.inputLine) : inputLine === state.inputLine;
}

/** The text may still lie unread in the terminal, and a second copy would lie behind it. */
export function mayYetBeRead({ isMessage, wasEchoed, step }: WakeAttempt): boolean {
  return isMessage && wasEchoed === true && (step === 'entering' || step === 'ignored');
}

/** For an attempt whose end the writer did not see, as after a crash. */
export function wasSubmitted(attempt: WakeAttempt, state: PaneState): boolean {
  if (attempt.step === 'pasting' || attempt.step === 'pasted' || !hasLeftInput(attempt, state)) return false;
  // The text may as well have been cleared away, so it takes a sign that the agent got it.
  return mayYetBeRead(attempt) || state.hasEcho || state.shows === 'busy';
}

export function hasLeftInput({ inputLine, isMessage, wasEchoed }: WakeAttempt, state: PaneState): boolean {
  const { isInputEmpty, hasMarker, hasEcho, shows } = state;
  // Only the program can have printed a new prompt, or a sign of work below the text.
  if (isMessage && wasEchoed) return (isInputEmpty && hasMarker) || (hasEcho && shows === 'busy');
  return isInputEmpty || (shows !== undefined && state.inputLine !== inputLine);
}
