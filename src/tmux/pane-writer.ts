import { hashOf } from '../identity/secrets.js';
import { asPasted, type PaneTarget, pasteText, pressEnter, viewPane } from '../platform/process/tmux.js';
import { pause } from '../platform/async/abort.js';
import type { WakeSettings } from '../config/wake-settings.js';
import { foregroundOf } from './foreground.js';
import { type WakeBlocker, BLOCKERS } from './blockers.js';
import { readScreen, tailOf } from './screen.js';
import {
  type WakeAttempt,
  hasLeftInput,
  isInInput,
  isSameReader,
  mayYetAppear,
  mayYetBeRead,
  type PanePrompt,
  type PaneState,
  stillnessFor,
  wasSubmitted,
  whyNotIdle,
  whyTooLong,
} from './pane-state.js';

const AFTER_ENTER_MS = 50;
/** An Enter that follows a paste too closely is taken for part of it. */
const BEFORE_ENTER_MS = 150;
const STILL_SAMPLE_MS = 300;
const MAX_ENTERS = 3;

export type WriteOutcome =
  /** It may be an earlier prompt, which a crash or a slow pane had left in the input. */
  | { is: 'submitted'; key: string }
  /** The pane cannot take the prompt just now. Try again soon. */
  | { is: 'blocked'; blocker: WakeBlocker }
  | { is: 'failed'; blocker: WakeBlocker };

interface WriterTable<T> {
  get(key: string): T | undefined;
  put(key: string, value: T): void;
  delete(key: string): void;
}

/** Where a writer notes its steps. The relay gives it its journal. */
export interface WriterStore {
  table<T>(name: string): WriterTable<T>;
  sync(): Promise<void>;
}

interface PaneWriterOptions {
  agent: string;
  settings: WakeSettings;
  store: WriterStore;
  signal: AbortSignal;
}

/** Gets one prompt at a time into an agent's pane, and resumes where it was interrupted. */
export class PaneWriter {
  /** The keys of messages that the agent has been given, and that may still be in its inbox. */
  readonly submitted: WriterTable<true>;
  readonly #options: PaneWriterOptions;
  readonly #attempts: WriterTable<WakeAttempt>;
  readonly #tails: WriterTable<string>;

  constructor(options: PaneWriterOptions) {
    this.#options = options;
    this.submitted = options.store.table(`wake-submitted/${options.agent}`);
    this.#attempts = options.store.table('wake-attempts');
    this.#tails = options.store.table('wake-tails');
  }

  async type(target: PaneTarget, prompt: PanePrompt): Promise<WriteOutcome> {
    const { agent } = this.#options;
    const earlier = this.#attempts.get(agent);
    // A crash just after the paste may have lost the tail's own write, which is not synced.
    if (earlier?.step === 'pasting' && earlier.tail) this.#tails.put(agent, earlier.tail);
    const state = await this.#readPane(target);
    // If the program has changed, the text is typed again, since a repeat is better than a loss.
    if (earlier && isSameReader(earlier, state)) {
      if (wasSubmitted(earlier, state)) return this.#markSubmitted(earlier);
      if (!state.shows && isInInput(earlier, state)) return this.#enter(target, earlier, state);
      if (mayYetAppear(earlier, state)) return { is: 'blocked', blocker: BLOCKERS.frozen };
      if (mayYetBeRead(earlier) && earlier.key === prompt.key)
        return { is: 'blocked', blocker: BLOCKERS.unanswered };
    }
    const blocker = whyNotIdle(state) ?? whyTooLong(state, prompt);
    if (blocker) return { is: 'blocked', blocker };
    if (!(await this.#staysStill(target, state))) return { is: 'blocked', blocker: BLOCKERS.moving };
    return this.#paste(target, prompt, state);
  }

  async #staysStill({ socket }: PaneTarget, first: PaneState): Promise<boolean> {
    const { settings, signal } = this.#options;
    const endAt = performance.now() + stillnessFor(first, settings);
    for (let now = performance.now(); now < endAt;) {
      await pause(Math.min(STILL_SAMPLE_MS, endAt - now), signal);
      signal.throwIfAborted();
      now = performance.now();
      if (readScreen(await viewPane(socket, first.pane.id), settings).picture !== first.picture) return false;
    }
    return true;
  }

  async #paste({ socket }: PaneTarget, prompt: PanePrompt, idle: PaneState): Promise<WriteOutcome> {
    const { agent } = this.#options;
    const target = { socket, target: idle.pane.id };
    const tail = tailOf(asPasted(prompt.text));
    const attempt: WakeAttempt = {
      ...{ key: prompt.key, tail, isMessage: prompt.isMessage },
      ...{ step: 'pasting', reader: idle.reader, before: hashOf(idle.text) },
      ...{ instance: idle.foreground.instance, wasEchoed: idle.foreground.echoes },
    };
    await this.#record(attempt);
    // The sync may have taken long enough for the agent to end, or for somebody to type.
    const now = await this.#readPane(target);
    const isSame = isSameReader(attempt, now) && now.foreground.echoes === attempt.wasEchoed;
    const blocker = whyNotIdle(now) ?? (isSame ? undefined : BLOCKERS.changed);
    if (blocker) {
      this.#attempts.delete(agent);
      return { is: 'blocked', blocker };
    }
    this.#tails.put(agent, tail);
    await pasteText(socket, idle.pane.id, prompt.text);
    Object.assign(attempt, { step: 'pasted', before: hashOf(now.text) });
    this.#attempts.put(agent, attempt);
    // A program that is starting draws all sorts of things, so a message counts only once its own text shows.
    const hasAppeared = (state: PaneState): boolean =>
      attempt.isMessage ? isInInput(attempt, state) : !state.isInputEmpty;
    const shown = await this.#watch(
      target,
      BEFORE_ENTER_MS,
      (state, last) =>
        isInInput(attempt, state) || (hasAppeared(state) && state.inputLine === last?.inputLine),
    );
    if (!hasAppeared(shown)) return { is: 'failed', blocker: BLOCKERS.notShown };
    this.#attempts.put(agent, { ...attempt, inputLine: shown.inputLine });
    return this.#enter(target, attempt, shown);
  }

  async #enter({ socket }: PaneTarget, pasted: WakeAttempt, shown: PaneState): Promise<WriteOutcome> {
    const { agent, signal } = this.#options;
    const target = { socket, target: shown.pane.id };
    const attempt: WakeAttempt = { ...pasted, step: 'entering', inputLine: shown.inputLine };
    const isSubmitted = (state: PaneState): boolean =>
      isSameReader(attempt, state) && hasLeftInput(attempt, state);
    let state = shown;
    for (let count = 0; count < MAX_ENTERS; count++) {
      // Enter would answer a dialog, and would make a shell run the text. A later call settles the attempt.
      const isUnsafe = !isSameReader(attempt, state) || state.foreground.notReady || state.shows === 'dialog';
      if (isUnsafe || !isInInput(count === 0 ? { ...attempt, step: pasted.step } : attempt, state))
        return { is: 'blocked', blocker: whyNotIdle(state) ?? BLOCKERS.changed };
      signal.throwIfAborted();
      await this.#record(attempt);
      await pressEnter(socket, shown.pane.id);
      // Twice in a row, because an input also looks empty in the middle of a redraw.
      state = await this.#watch(
        target,
        AFTER_ENTER_MS,
        (now, last) =>
          !isSameReader(attempt, now) || (last !== undefined && isSubmitted(last) && isSubmitted(now)),
      );
      if (isSubmitted(state)) return this.#markSubmitted(attempt);
      if (isSameReader(attempt, state) && mayYetBeRead(attempt))
        return { is: 'blocked', blocker: BLOCKERS.unanswered };
    }
    this.#attempts.put(agent, { ...attempt, step: 'ignored' });
    return { is: 'failed', blocker: BLOCKERS.notSubmitted };
  }

  /** Both changes go into one journal write. */
  #markSubmitted({ key, isMessage }: WakeAttempt): WriteOutcome {
    this.#attempts.delete(this.#options.agent);
    if (isMessage) this.submitted.put(key, true);
    return { is: 'submitted', key };
  }

  #record(attempt: WakeAttempt): Promise<void> {
    this.#attempts.put(this.#options.agent, attempt);
    return this.#options.store.sync();
  }

  /** Returns the first state that fits, or the last one when time is up. */
  async #watch(
    target: PaneTarget,
    everyMs: number,
    fits: (state: PaneState, last?: PaneState) => boolean,
  ): Promise<PaneState> {
    const { settings, signal } = this.#options;
    const giveUpAt = performance.now() + settings.confirmWithin;
    for (let last: PaneState | undefined; ;) {
      await pause(everyMs);
      const state = await this.#readPane(target);
      if (fits(state, last) || performance.now() > giveUpAt) return state;
      last = state;
      signal.throwIfAborted();
    }
  }

  async #readPane({ socket, target }: PaneTarget): Promise<PaneState> {
    const { agent, settings } = this.#options;
    const pane = await viewPane(socket, target);
    const foreground = await foregroundOf(pane, settings.programs);
    const screen = readScreen(pane, settings, this.#tails.get(agent));
    return { ...screen, pane, foreground, reader: `${pane.id} ${pane.command} ${foreground.group}` };
  }
}
