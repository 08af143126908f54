// The commands that start a mount's agents with the stock client.
import { createHash } from 'node:crypto';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { shellWord } from '../../core/text/text.js';
import { LEAD, type TeamPaths } from './files/paths.js';
import { agentsStartedIn, readConfig } from './files/team-config.js';

/** 2.1.358 names a lead's team after the first 8 characters of its session id. */
function sessionIdFor({ team, root, config }: TeamPaths): string {
  const known = readConfig(config)?.leadSessionId ?? '';
  if (/^[\da-f-]{36}$/.test(known) && team === `session-${known.slice(0, 8)}`) return known;
  const hexOf = (text: string): string => createHash('sha256').update(`${root}\n${text}`).digest('hex');
  const start = /^session-([\da-f]{8})$/.exec(team)?.[1] ?? hexOf(team).slice(0, 8);
  const hex = hexOf(start);
  return `${start}-${hex.slice(8, 12)}-4${hex.slice(12, 15)}-8${hex.slice(15, 18)}-${hex.slice(18, 30)}`;
}

export function launchInstructions(
  paths: TeamPaths,
  { team, agents }: { team: string; agents: string[] },
): string {
  if (paths.projectLead !== undefined) return `Start ${paths.lead} as plain "claude", in its project.`;
  const ownFolder =
    paths.root === join(homedir(), '.claude') ? [] : [`CLAUDE_CONFIG_DIR=${shellWord(paths.root)}`];
  const claude = [
    ...ownFolder,
    'CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS=1',
    'CLAUDE_CODE_ENABLE_TODO_TOOLS=1',
    'claude',
  ].join(' ');
  const byFlags = (name: string): string =>
    `  ${claude} --agent-id ${shellWord(`${name}@${paths.team}`)} --agent-name ${name} --team-name ${shellWord(paths.team)}`;
  const spawned = agentsStartedIn(readConfig(paths.config)) ?? [];

  function forLead(): string {
    const sessionId = sessionIdFor(paths);
    const sessionTeam = `session-${sessionId.slice(0, 8)}`;
    const remount = `  postrider mount ${shellWord(paths.root)} --team ${team} --native-team ${sessionTeam} --agent ${LEAD}   # once`;
    return [
      `Start ${LEAD} in one of two ways. By flags, it listens at once and cannot spawn teammates:`,
      byFlags(LEAD),
      'With a fixed session id it can (2.1.178 or newer). It listens only while a teammate of its own is alive, so have',
      'it spawn one and leave that idle. To start it again, write --resume in place of --session-id:',
      ...(sessionTeam === paths.team ? [] : [remount]),
      `  ${claude} --session-id ${sessionId}`,
      'Or, for a lead that needs no flags and always listens, run "postrider setup claude" in its project.',
    ].join('\n');
  }
  return agents
    .filter((name) => name === LEAD || !spawned.includes(name))
    .map((name) => (name === LEAD ? forLead() : `Start ${name} in a terminal:\n${byFlags(name)}`))
    .join('\n\n');
}
