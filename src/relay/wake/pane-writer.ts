import { hashOf } from '../../identity/secrets.js';
import type { LayoutStore, Table } from '../../layouts/port/layout.js';
import type { PaneTarget, Prompt } from '../../layouts/port/waking.js';
import { asPasted, pasteText, pressEnter, viewPane } from '../../platform/process/tmux.js';
import { pause } from '../../platform/async/abort.js';
import type { WakeSettings } from '../../config/wake-settings.js';
import { foregroundOf } from './foreground.js';
import { type WakeBlocker, OBSTACLES } from './blockers.js';
import { readScreen, tailOf } from './screen.js';
import {
  type WakeAttempt,
  hasLeftInput,
  isInInput,
  isSameReader,
  mayYetAppear,
  mayYetBeRead,
  type PaneState,
  wasSubmitted,
  whyNotIdle,
  whyUnfit,
} from './pane-state.js';

const GLANCE_MS = 50;
/** An Enter that follows a paste too closely is taken for part of it. */
const BEFORE_ENTER_MS = 150;
const ENTERS = 3;

export type Typed =
  /** It may be an earlier prompt, which a crash or a slow pane had left in the input. */
  | { is: 'submitted'; key: string }
  /** Worth another look soon. */
  | { is: 'not idle'; obstacle: WakeBlocker }
  | { is: 'failed'; obstacle: WakeBlocker };

export interface PaneWriterOptions {
  agent: string;
  settings: WakeSettings;
  memory: LayoutStore;
  signal: AbortSignal;
  /** Called in the same journal write that forgets the attempt. */
  onMessageSubmitted: (key: string) => void;
}

/** Gets one prompt at a time into an agent's pane, and takes up where it was interrupted. */
export class PaneWriter {
  readonly #options: PaneWriterOptions;
  readonly #attempts: Table<WakeAttempt>;
  readonly #tails: Table<string>;

  constructor(options: PaneWriterOptions) {
    this.#options = options;
    this.#attempts = options.memory.table('wake-attempts');
    this.#tails = options.memory.table('wake-tails');
  }

  async type(target: PaneTarget, prompt: Prompt): Promise<Typed> {
    const { agent } = this.#options;
    const sight = await this.#look(target);
    const earlier = this.#attempts.get(agent);
    // What another program was given tells nothing of this one, and twice is better than never.
    if (earlier && isSameReader(earlier, sight)) {
      if (wasSubmitted(earlier, sight)) return this.#submitted(earlier);
      if (!sight.shows && isInInput(earlier, sight)) return this.#enter(target, earlier, sight);
      if (mayYetAppear(earlier, sight)) return { is: 'not idle', obstacle: OBSTACLES.frozen };
      if (mayYetBeRead(earlier) && earlier.key === prompt.key)
        return { is: 'not idle', obstacle: OBSTACLES.unanswered };
    }
    const blocker = whyNotIdle(sight) ?? whyUnfit(sight, prompt);
    return blocker ? { is: 'not idle', obstacle: blocker } : this.#paste(target, prompt, sight);
  }

  async #paste({ socket }: PaneTarget, prompt: Prompt, idle: PaneState): Promise<Typed> {
    const { agent } = this.#options;
    const target = { socket, target: idle.pane.id };
    const attempt: WakeAttempt = {
      ...{ key: prompt.key, isMessage: prompt.onSubmitted !== undefined },
      ...{ step: 'pasting', reader: idle.reader, before: hashOf(idle.text) },
      ...{ instance: idle.foreground.instance, wasEchoed: idle.foreground.echoes },
    };
    await this.#record(attempt);
    // The sync may have taken long enough for the agent to end, or for somebody to type.
    const now = await this.#look(target);
    const isSame = isSameReader(attempt, now) && now.foreground.echoes === attempt.wasEchoed;
    const blocker = whyNotIdle(now) ?? (isSame ? undefined : OBSTACLES.changed);
    if (blocker) {
      this.#attempts.delete(agent);
      return { is: 'not idle', obstacle: blocker };
    }
    this.#tails.put(agent, tailOf(asPasted(prompt.text)));
    await pasteText(socket, idle.pane.id, prompt.text);
    attempt.step = 'pasted';
    this.#attempts.put(agent, attempt);
    // A program that is starting draws all sorts of things, and a message's file must not go on the strength of those.
    const hasAppeared = (sight: PaneState): boolean =>
      attempt.isMessage ? isInInput(attempt, sight) : !sight.isInputEmpty;
    const shown = await this.#watch(
      target,
      BEFORE_ENTER_MS,
      (sight, last) =>
        isInInput(attempt, sight) || (hasAppeared(sight) && sight.inputLine === last?.inputLine),
    );
    if (!hasAppeared(shown)) return { is: 'failed', obstacle: OBSTACLES.notShown };
    this.#attempts.put(agent, { ...attempt, inputLine: shown.inputLine });
    return this.#enter(target, attempt, shown);
  }

  async #enter({ socket }: PaneTarget, pasted: WakeAttempt, shown: PaneState): Promise<Typed> {
    const { agent, signal } = this.#options;
    const target = { socket, target: shown.pane.id };
    const attempt: WakeAttempt = { ...pasted, step: 'entering', inputLine: shown.inputLine };
    const hasGoneIn = (sight: PaneState): boolean =>
      isSameReader(attempt, sight) && hasLeftInput(attempt, sight);
    let sight = shown;
    for (let count = 0; count < ENTERS; count++) {
      // Enter would answer a dialog, and would make a shell run the text. A later look settles the attempt.
      const isUnsafe = !isSameReader(attempt, sight) || sight.foreground.unready || sight.shows === 'dialog';
      if (isUnsafe || !isInInput(count === 0 ? { ...attempt, step: pasted.step } : attempt, sight))
        return { is: 'not idle', obstacle: whyNotIdle(sight) ?? OBSTACLES.changed };
      signal.throwIfAborted();
      await this.#record(attempt);
      await pressEnter(socket, shown.pane.id);
      // Twice in a row, because an input also looks empty in the middle of a redraw.
      sight = await this.#watch(
        target,
        GLANCE_MS,
        (now, last) =>
          !isSameReader(attempt, now) || (last !== undefined && hasGoneIn(last) && hasGoneIn(now)),
      );
      if (hasGoneIn(sight)) return this.#submitted(attempt);
      if (isSameReader(attempt, sight) && mayYetBeRead(attempt))
        return { is: 'not idle', obstacle: OBSTACLES.unanswered };
    }
    this.#attempts.put(agent, { ...attempt, step: 'ignored' });
    return { is: 'failed', obstacle: OBSTACLES.notSubmitted };
  }

  #submitted({ key, isMessage }: WakeAttempt): Typed {
    this.#attempts.delete(this.#options.agent);
    if (isMessage) this.#options.onMessageSubmitted(key);
    return { is: 'submitted', key };
  }

  #record(attempt: WakeAttempt): Promise<void> {
    this.#attempts.put(this.#options.agent, attempt);
    return this.#options.memory.sync();
  }

  /** Returns the first sight that fits, or the last one when time is up. */
  async #watch(
    target: PaneTarget,
    everyMs: number,
    fits: (sight: PaneState, last?: PaneState) => boolean,
  ): Promise<PaneState> {
    const { settings, signal } = this.#options;
    const giveUpAt = performance.now() + settings.confirmWithin;
    for (let last: PaneState | undefined; ;) {
      await pause(everyMs);
      const sight = await this.#look(target);
      if (fits(sight, last) || performance.now() > giveUpAt) return sight;
      last = sight;
      signal.throwIfAborted();
    }
  }

  async #look({ socket, target }: PaneTarget): Promise<PaneState> {
    const { agent, settings } = this.#options;
    const pane = await viewPane(socket, target);
    const foreground = await foregroundOf(pane, settings.programs);
    const screen = readScreen(pane, settings, this.#tails.get(agent));
    return { ...screen, pane, foreground, reader: `${pane.id} ${pane.command} ${foreground.group}` };
  }
}
