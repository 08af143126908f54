// Why a prompt does not go into a pane, and what its user can do about that.
import { hasCode, messageOf } from '../core/errors.js';

export interface WakeBlocker {
  reason: string;
  fix: string;
  /** An agent at work comes back to its prompt by itself. */
  isWork?: true;
}

const FIX_PROGRAM =
  'Start the agent in that pane. If this program is the agent or leads to it, list it in relay.wake.programs';
const FIX_HANG = 'Look at that pane, and start its agent again if it hangs';

export const BLOCKERS = {
  inputOff: {
    reason: 'it is dead, or its input is turned off',
    fix: 'Start the agent there again (tmux respawn-pane), or turn its input on (tmux select-pane -e)',
  },
  notInTmux: {
    reason: 'it does not run in tmux',
    fix: 'Start the agent inside tmux, or ask it to read its mail',
  },
  copyMode: { reason: 'it is in copy mode', fix: 'Press q in that pane' },
  busy: {
    reason: 'it is busy',
    fix: `${FIX_HANG}. If it is idle, set relay.wake.busy`,
    isWork: true,
  },
  starting: { reason: 'it is still starting', fix: FIX_HANG },
  moving: {
    reason: 'it is busy: its screen keeps changing',
    fix: `${FIX_HANG}. If it is idle, set relay.wake.stillFor to 0s`,
    isWork: true,
  },
  dialog: { reason: 'it shows a dialog', fix: 'Answer it. If there is none, set relay.wake.dialog' },
  draft: {
    reason: 'it has a half-typed line, or no prompt',
    fix: 'Send or clear that line, or close what covers it. If there is none, set relay.wake.prompt to what its input line starts with',
  },
  unknownMode: {
    reason: "its terminal's mode cannot be read",
    fix: 'Install stty, and run the relay as the user who owns that pane',
  },
  longLine: {
    reason: 'its program reads whole lines, and the terminal would cut the message short',
    fix: 'Hand that message to the agent yourself, and delete its file',
  },
  changed: { reason: 'its program has just changed', fix: 'See why the agent in that pane keeps ending' },
  frozen: { reason: 'it seems frozen: the text that was pasted has not appeared', fix: FIX_HANG },
  notShown: { reason: 'the text did not appear in its input', fix: FIX_HANG },
  notSubmitted: { reason: 'the text was typed, but not submitted', fix: 'Press Enter in that pane' },
  unanswered: {
    reason: 'the text was typed, and its program has shown no sign of having read it',
    fix: `${FIX_HANG}. If it has read the text, set relay.wake.prompt to the prompt that it prints`,
  },
} satisfies Record<string, WakeBlocker>;

export const notAnAgent = (command: string): WakeBlocker => ({
  reason: `it runs ${command || 'a program with no name'}, which is not an agent`,
  fix: FIX_PROGRAM,
});

export const atShell = (command: string): WakeBlocker => ({
  reason: `it has fallen back to a shell (${command})`,
  fix: 'Start the agent in that pane',
});

export const notReadingKeys = (command: string): WakeBlocker => ({
  reason: `it runs ${command}, which does not read single keys: it is still starting, or may leave the text to a shell`,
  fix: FIX_PROGRAM,
});

export const unreachable = (error: unknown, fix: string): WakeBlocker => ({
  reason: messageOf(error),
  fix: hasCode(error, 'not_found') ? 'Install tmux' : fix,
});
