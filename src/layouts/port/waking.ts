// The part of the port for agents that do not look for mail by themselves. The relay types a prompt into their panes.
import type { PaneTarget } from '../../platform/process/tmux.js';

export interface Prompt {
  /** The same for as long as the same mail waits, so that its repeats back off. */
  key: string;
  text: string;
  /** When the tool itself prompted the agent about this mail, which counts as the first prompt. */
  announcedAtMs?: number;
  /** For a prompt that is the message itself: takes it out of the inbox. Such a prompt is never repeated. */
  onSubmitted?: () => Promise<void>;
}

export interface Waking {
  /** For a tool that says where its agents run. They are then woken without `--wake`. */
  targetOf?(agent: string): PaneTarget | undefined;
  /** Undefined if no mail waits, or the agent has work in hand and will come for it. */
  promptFor(agent: string): Promise<Prompt | undefined>;
}
