import { between } from '../../core/duration.js';
import type { HostReport } from '../../core/host-report.js';
import type { Backlog, Failure, Problem, TeamStatus } from '../../core/monitoring.js';
import { counted, shortened } from '../../core/text.js';
import { oneLine, table } from '../output.js';

function cellOf(backlog: Backlog | undefined, now: string): string {
  return backlog ? `${backlog.count}${backlog.hasMore ? '+' : ''} (${between(backlog.since, now)})` : '-';
}

const section = (head: string[], rows: string[][]): string[] =>
  rows.length > 0 ? [table([head, ...rows])] : [];

function problemsText(problems: Problem[], now: string): string[] {
  return problems.map(
    ({ text, fix, since }) =>
      `! ${oneLine(text)}${since ? `, for ${between(since, now)}` : ''}\n  ${oneLine(fix)}`,
  );
}

function failuresText(failures: Failure[], now: string): string[] {
  const rows = failures.map(({ at, type, subject, reason }) => [
    `${between(at, now)} ago`,
    oneLine(`${type} ${subject}: ${shortened(reason, 300)}`),
  ]);
  return section(['FAILED', 'WHAT'], rows);
}

export function statusText({
  team,
  at,
  problems,
  hosts,
  agents,
  queues,
  leases,
  failures,
}: TeamStatus): string {
  const verdict = problems.length > 0 ? `has ${counted(problems.length, 'problem')}` : 'is healthy';
  const hostRows = hosts.map(({ name, online, lastSeen, version = '-' }) => {
    const seen = lastSeen ? `${between(lastSeen, at)} ago` : 'never';
    const hasFolders = agents.some(({ host, layout }) => host === name && layout);
    return [name, online ? 'online' : hasFolders ? 'offline' : 'no mounts', online ? 'now' : seen, version];
  });
  const agentRows = agents
    // Every host has a command line, and most have nothing to show.
    .filter(({ host, layout, undelivered }) => !host || layout || undelivered)
    .map(({ name, host, layout, state, undelivered, unread, unsent }) => [
      ...[name, host ?? '-', layout ?? (host ? 'command line' : 'token'), state],
      ...[undelivered, unread, unsent].map((backlog) => cellOf(backlog, at)),
    ]);
  const queueRows = queues.map(({ name, pending, inProgress, stuck }) => [
    name,
    ...[pending, inProgress, stuck].map(String),
  ]);
  const leaseRows = leases.map(({ taskId, owner, since, expiresAt, subject }) => {
    return [
      String(taskId),
      owner,
      between(since, at),
      between(at, expiresAt),
      shortened(oneLine(subject), 80),
    ];
  });
  return [
    `Team ${team} ${verdict}.`,
    ...problemsText(problems, at),
    ...section(['HOST', 'RELAY', 'LAST SEEN', 'VERSION'], hostRows),
    ...section(['AGENT', 'HOST', 'LAYOUT', 'STATE', 'ON HUB', 'UNREAD', 'UNSENT'], agentRows),
    ...section(['QUEUE', 'PENDING', 'IN PROGRESS', 'STUCK'], queueRows),
    ...section(['TASK', 'HOLDER', 'HELD', 'LEASE LEFT', 'SUBJECT'], leaseRows),
    ...failuresText(failures, at),
  ].join('\n\n');
}

export interface LocalStatus extends Pick<HostReport, 'at' | 'problems' | 'failures'> {
  team: string;
  healthy: false;
  agents: Omit<HostReport['agents'][number], 'isBusy'>[];
}

export function localStatusText({ team, at, problems, agents, failures }: LocalStatus): string {
  const rows = agents.map(({ name, unread, unsent }) => [name, cellOf(unread, at), cellOf(unsent, at)]);
  return [
    `The hub of team ${team} is away, so this is only what this host knows.`,
    ...problemsText(problems, at),
    ...section(['AGENT', 'UNREAD', 'UNSENT'], rows),
    ...failuresText(failures, at),
  ].join('\n\n');
}
