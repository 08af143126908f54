import type { ClaudeSessionRecord } from '../../../layouts/claude-teams/files/session-records.js';
import type { HookEvent } from '../../kit/hook-channel.js';
import type { SessionState } from '../../port.js';

export const HOOK_EVENTS = ['UserPromptSubmit', 'Stop', 'SessionEnd'];

type Turn = { is: 'unknown' | 'running' | 'last' } | { is: 'over'; atMs: number; hasHelpers: boolean };

/**
 * Whether a session is at work, from two sources. Hooks miss an interrupt, a dialog, and a turn that a teammate's
 * message starts. The client's own record has those, but says `busy` also while only a teammate or subagent is.
 */
export class TurnState {
  #turn: Turn = { is: 'unknown' };

  onHook({ hook_event_name: event, reason, background_tasks: helpers }: HookEvent): void {
    if (event === 'UserPromptSubmit') this.#turn = { is: 'running' };
    if (event === 'Stop')
      this.#turn = { is: 'over', atMs: Date.now(), hasHelpers: Array.isArray(helpers) && helpers.length > 0 };
    if (event === 'SessionEnd')
      this.#turn = { is: reason === 'clear' || reason === 'resume' ? 'unknown' : 'last' };
  }

  stateWith(
    record: Pick<ClaudeSessionRecord, 'status' | 'statusUpdatedAt'> | undefined,
  ): SessionState | undefined {
    const turn = this.#turn;
    const { status, statusUpdatedAt = 0 } = record ?? {};
    if (turn.is === 'last') return 'gone';
    if (status === 'waiting') return 'waiting';
    // `shell` is idle, with a command in the background.
    if (status === 'idle' || status === 'shell') return 'idle';
    if (turn.is === 'over' && (turn.hasHelpers || statusUpdatedAt <= turn.atMs)) return 'idle';
    return status === 'busy' || turn.is === 'running' ? 'working' : undefined;
  }
}
