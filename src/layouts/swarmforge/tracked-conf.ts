// Each host keeps only its own roles in swarmforge.conf. Git tracks that file and one role works in the root
// checkout, so the trimmed file would be committed, and break the other hosts' merges.
import type { Problem } from '../../core/monitoring/team-status.js';
import { removedLinesOf } from '../../workspace/tracked-files.js';
import { CONF, roleInConfLine, type Swarm } from './swarm.js';

export const HIDE_CONF = `git update-index --skip-worktree ${CONF}`;

/** For a conf that lacks roles which its committed version has, where git can see that. */
export function riskOfTrimmedConf(
  swarm: Swarm,
  counts: (role: string) => boolean,
): Pick<Problem, 'text' | 'fix'>[] {
  const trimmed = removedLinesOf(swarm.root, CONF)
    .flatMap((line) => roleInConfLine(line) ?? [])
    .filter((role) => !swarm.confLineOf(role) && counts(role));
  if (trimmed.length === 0) return [];
  const text = `Git tracks ${CONF}, which here lacks ${trimmed.join(', ')}. If a role commits that, the other hosts' merges break`;
  return [{ text, fix: `In ${swarm.root}, run: ${HIDE_CONF}` }];
}
