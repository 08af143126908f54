import { hashOf } from '../../identity/secrets.js';
import type { Memory, Table } from '../../layouts/layout.js';
import type { PaneTarget, Prompt } from '../../layouts/waking.js';
import { asPasted, pasteText, pressEnter, viewPane } from '../../platform/tmux.js';
import { pause } from '../../platform/waiting.js';
import type { WakeSettings } from '../../platform/wake-settings.js';
import { foregroundOf } from './foreground.js';
import { readScreen, tailOf } from './screen.js';
import {
  type Attempt,
  hasLeftInput,
  isInInput,
  mayYetAppear,
  obstacleIn,
  type Sight,
  wasSubmitted,
  whyNotIdle,
  whyUnfit,
} from './sight.js';

const GLANCE_MS = 50;
/** An Enter that follows a paste too closely is taken for part of it. */
const BEFORE_ENTER_MS = 150;
const ENTERS = 3;

export type Typed =
  /** It may be an earlier prompt, which a crash or a slow pane had left in the input. */
  | { is: 'submitted'; key: string }
  /** Worth another look soon. */
  | { is: 'not idle'; reason: string }
  | { is: 'failed'; reason: string };

export interface TypistOptions {
  agent: string;
  settings: WakeSettings;
  memory: Memory;
  signal: AbortSignal;
  /** Called in the same journal write that forgets the attempt. */
  onMessageSubmitted: (key: string) => void;
}

/** Gets one prompt at a time into an agent's pane, and takes up where it was interrupted. */
export class Typist {
  readonly #options: TypistOptions;
  readonly #attempts: Table<Attempt>;
  readonly #tails: Table<string>;

  constructor(options: TypistOptions) {
    this.#options = options;
    this.#attempts = options.memory.table('wake-attempts');
    this.#tails = options.memory.table('wake-tails');
  }

  async type(target: PaneTarget, prompt: Prompt): Promise<Typed> {
    const { agent } = this.#options;
    const sight = await this.#look(target);
    const earlier = this.#attempts.get(agent);
    // What another program was given tells nothing of this one, and twice is better than never.
    if (earlier?.reader === sight.reader && !obstacleIn(sight)) {
      if (wasSubmitted(earlier, sight)) return this.#submitted(earlier);
      if (!sight.shows && isInInput(earlier, sight)) return this.#enter(target, earlier, sight);
      if (mayYetAppear(earlier, sight))
        return { is: 'not idle', reason: 'it seems frozen: the text that was pasted has not appeared' };
    }
    const reason = whyNotIdle(sight) ?? whyUnfit(sight, prompt);
    return reason ? { is: 'not idle', reason } : this.#paste(target, prompt, sight);
  }

  async #paste({ socket }: PaneTarget, prompt: Prompt, idle: Sight): Promise<Typed> {
    const { agent } = this.#options;
    const target = { socket, target: idle.pane.id };
    const attempt: Attempt = {
      ...{ key: prompt.key, isMessage: prompt.onSubmitted !== undefined },
      ...{ step: 'pasting', reader: idle.reader, before: hashOf(idle.text) },
    };
    await this.#record(attempt);
    // The sync may have taken long enough for the agent to end, or for somebody to type.
    const now = await this.#look(target);
    const reason = now.reader === idle.reader ? whyNotIdle(now) : 'its program has just changed';
    if (reason) {
      this.#attempts.delete(agent);
      return { is: 'not idle', reason };
    }
    this.#tails.put(agent, tailOf(asPasted(prompt.text)));
    await pasteText(socket, idle.pane.id, prompt.text);
    attempt.step = 'pasted';
    this.#attempts.put(agent, attempt);
    let last: Sight | undefined;
    const shown = await this.#watch(target, BEFORE_ENTER_MS, (sight) => {
      const isSteady = sight.inputLine === last?.inputLine;
      last = sight;
      return isInInput(attempt, sight) || (isSteady && !sight.isInputEmpty);
    });
    if (shown.isInputEmpty) return { is: 'failed', reason: 'the text did not appear in its input' };
    this.#attempts.put(agent, { ...attempt, inputLine: shown.inputLine });
    return this.#enter(target, attempt, shown);
  }

  async #enter({ socket }: PaneTarget, pasted: Attempt, shown: Sight): Promise<Typed> {
    const { agent, signal } = this.#options;
    const target = { socket, target: shown.pane.id };
    const attempt: Attempt = { ...pasted, step: 'entering', inputLine: shown.inputLine };
    const isSameReader = (sight: Sight): boolean => sight.reader === attempt.reader && !obstacleIn(sight);
    let sight = shown;
    for (let count = 0; count < ENTERS; count++) {
      // Enter would answer a dialog, and would make a shell run the text. A later look settles the attempt.
      if (!isSameReader(sight) || sight.shows === 'dialog' || !isInInput(attempt, sight))
        return { is: 'not idle', reason: whyNotIdle(sight) ?? 'its program has just changed' };
      signal.throwIfAborted();
      await this.#record(attempt);
      await pressEnter(socket, shown.pane.id);
      sight = await this.#watch(target, GLANCE_MS, (now) => !isSameReader(now) || hasLeftInput(attempt, now));
      if (isSameReader(sight) && hasLeftInput(attempt, sight)) return this.#submitted(attempt);
    }
    this.#attempts.put(agent, { ...attempt, step: 'ignored' });
    return { is: 'failed', reason: 'the text was typed, but not submitted' };
  }

  #submitted({ key, isMessage }: Attempt): Typed {
    this.#attempts.delete(this.#options.agent);
    if (isMessage) this.#options.onMessageSubmitted(key);
    return { is: 'submitted', key };
  }

  #record(attempt: Attempt): Promise<void> {
    this.#attempts.put(this.#options.agent, attempt);
    return this.#options.memory.sync();
  }

  /** Returns the first sight that fits, or the last one when time is up. */
  async #watch(target: PaneTarget, everyMs: number, fits: (sight: Sight) => boolean): Promise<Sight> {
    const { settings, signal } = this.#options;
    const giveUpAt = performance.now() + settings.confirmWithin;
    for (;;) {
      await pause(everyMs);
      const sight = await this.#look(target);
      if (fits(sight) || performance.now() > giveUpAt) return sight;
      signal.throwIfAborted();
    }
  }

  async #look({ socket, target }: PaneTarget): Promise<Sight> {
    const { agent, settings } = this.#options;
    const pane = await viewPane(socket, target);
    const foreground = await foregroundOf(pane, settings.programs);
    const screen = readScreen(pane, settings, this.#tails.get(agent));
    return { ...screen, pane, foreground, reader: `${pane.id} ${pane.command} ${foreground.group}` };
  }
}
