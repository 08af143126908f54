import type { ClaudeSessionRecord } from '../../../layouts/claude-teams/files/session-records.js';
import type { HookEvent } from '../../kit/hook-channel.js';
import type { SessionState } from '../../port.js';

export const HOOK_EVENTS = ['UserPromptSubmit', 'Stop', 'SessionEnd'];

/** A turn that has begun shows in a hook or in the transcript by then. */
const TURN_SHOWS_MS = 1000;

type Status = Pick<ClaudeSessionRecord, 'status' | 'statusUpdatedAt'>;

/**
 * Whether a session is at work. The client's own record says `busy` also while only a teammate or subagent is, so
 * hooks and the transcript decide then. Hooks miss an interrupt, and a turn that a teammate's message starts.
 */
export class TurnState {
  #hook: { says: SessionState | undefined; atMs: number } = { says: undefined, atMs: 0 };

  onHook({ hook_event_name: event, reason }: HookEvent): void {
    const goesOn = reason === 'clear' || reason === 'resume';
    const says = event === 'UserPromptSubmit' ? 'working' : event === 'Stop' || goesOn ? 'idle' : 'gone';
    if (HOOK_EVENTS.includes(String(event))) this.#hook = { says, atMs: Date.now() };
  }

  /** `lastTurnEnd` reads the transcript. */
  stateWith(
    { status, statusUpdatedAt = 0 }: Status,
    lastTurnEnd: () => number | undefined,
  ): SessionState | undefined {
    const { says, atMs } = this.#hook;
    if (says === 'gone') return says;
    if (status === 'waiting') return status;
    // `shell` is idle, with a command in the background.
    if (status === 'idle' || status === 'shell') return 'idle';
    if (status !== 'busy') return says;
    const endedAtMs = lastTurnEnd();
    if (endedAtMs === undefined || (says === 'working' && atMs > endedAtMs)) return 'working';
    return endedAtMs >= statusUpdatedAt || Date.now() - statusUpdatedAt > TURN_SHOWS_MS ? 'idle' : 'working';
  }
}
