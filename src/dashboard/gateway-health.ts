import { Histogram } from 'prom-client';
import type { TeamStatus } from '../core/monitoring/team-status.js';
import { AGENT_STATES } from '../core/vocabulary.js';
import type { Gateway } from '../gateway/gateway.js';
import { healthRoutes, Metrics, total } from './health.js';
import type { Routes } from './http-server.js';
import type { OverviewCache } from './overview.js';

export function gatewayHealth(
  { teams, calls }: Gateway,
  cache: OverviewCache,
  isReady: () => boolean,
): Routes {
  const registry = new Metrics();
  const ended = registry.counter('postrider_calls_total', "This gateway's calls that have ended", [
    'method',
    'outcome',
  ]);
  const copies = registry.counter('postrider_messages_total', 'Copies of messages that were settled', [
    'outcome',
  ]);
  const latency = new Histogram({
    name: 'postrider_delivery_seconds',
    help: "From a copy's storing on the hub to its first receipt",
    buckets: [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300],
    registers: [registry],
  });
  for (const outcome of ['delivered', 'failed']) copies.inc({ outcome }, 0);
  calls.on('ended', (method, outcome) => ended.inc({ method, outcome }));
  teams.on('settled', ({ hasFailed, latencyMs }) => {
    copies.inc({ outcome: hasFailed ? 'failed' : 'delivered' });
    if (!hasFailed && latencyMs !== undefined) latency.observe(latencyMs / 1000);
  });

  /** Undefined for a team whose status cannot be read. */
  const statuses = (): Promise<(TeamStatus | undefined)[]> =>
    Promise.all(teams.all().map((team) => cache.statusOf(team).catch(() => undefined)));
  const listed = async <T>(listOf: (status: TeamStatus) => T[]): Promise<T[]> =>
    (await statuses()).flatMap((status) => (status ? listOf(status) : []));

  registry.gauge(
    {
      name: 'postrider_problems',
      help: 'What "postrider status" lists, and 1 for each team whose store is away',
    },
    async () => total(await statuses(), (status) => status?.problems.length ?? 1),
  );
  registry.gauge({ name: 'postrider_hosts', help: 'Hosts', label: 'state' }, async () => {
    const hosts = await listed((status) => status.hosts);
    return {
      online: total(hosts, ({ online }) => Number(online)),
      offline: total(hosts, ({ online }) => Number(!online)),
    };
  });
  registry.gauge({ name: 'postrider_agents', help: 'Agents', label: 'state' }, async () => {
    const agents = await listed((status) => status.agents);
    return Object.fromEntries(
      AGENT_STATES.map((state) => [state, total(agents, (agent) => Number(agent.state === state))]),
    );
  });
  registry.gauge({ name: 'postrider_mail_waiting', help: 'Copies that wait', label: 'stage' }, async () => {
    const agents = await listed((status) => status.agents);
    const stages = ['unsent', 'undelivered', 'unread'] as const;
    return Object.fromEntries(stages.map((stage) => [stage, total(agents, (agent) => agent[stage]?.count)]));
  });
  registry.gauge(
    { name: 'postrider_tasks', help: "The queues' unfinished tasks", label: 'status' },
    async () => {
      const queues = await listed((status) => status.queues);
      return {
        pending: total(queues, ({ pending }) => pending),
        in_progress: total(queues, ({ inProgress }) => inProgress),
      };
    },
  );
  return healthRoutes(registry, () => (isReady() ? undefined : 'the store is away'));
}
