import { PostriderError } from '../../../core/errors.js';
import { isName, whyNotAName } from '../../../core/team/names.js';
import { quoted } from '../../../core/text/text.js';
import type { Member } from '../../port/mount-context.js';
import { type Handoff, isDashboard } from '../handoff/format.js';
import type { HandoffSource } from './sources.js';
import type { Swarm } from '../swarm.js';

/** The agent that sent a handoff. Undefined for a role that has been launched, and is not this host's agent yet. */
export function senderOf(
  { headers }: Handoff,
  { worktree }: HandoffSource,
  { swarm, members }: { swarm: Swarm; members: Map<string, Member> },
): string | undefined {
  const local = [...members.values()].filter(({ is }) => is === 'local').map(({ name }) => name);
  const workingIn = (folder: string[] | undefined): string[] =>
    local.filter((name) => folder && String(swarm.worktreeOf(name)) === String(folder));
  // The dashboard is no agent of the team, so the role in the root checkout sends for it, and gets its replies.
  if (isDashboard(headers.get('from'))) return workingIn([])[0] ?? local[0];
  const [owner, another] = workingIn(worktree);
  const from = headers.get('from') ?? (another ? undefined : owner);
  if (from === undefined) throw new PostriderError('invalid', 'It has no "from" header');
  if (local.includes(from)) return from;
  if (!isName(from))
    throw new PostriderError('invalid', `Its sender cannot be an agent. ${whyNotAName(from)}`);
  if (!members.has(from) && swarm.role(from)) return undefined;
  throw new PostriderError(
    'invalid',
    `It says that it is from ${quoted(from)}, which is not a role of this mount`,
  );
}
