import { CrewRun } from './pi-crew.js';
import { until } from './wait.js';

export const [WORKER, OTHER, LOCAL] = ['02_execute', '03_verify', '01_explore'];
export const TASKS = [LOCAL, WORKER, OTHER];
export const INBOX = `mailbox/tasks/${WORKER}/inbox.jsonl`;

/** The leader's host, and one for each list of tasks. */
export async function crewIn(world, ...workers) {
  const team = world.team();
  const hosts = [];
  for (const [index, agents] of [['leader'], ...workers].entries()) {
    const host = await team.host(`h${index}`);
    await host.mount(agents, { layout: 'pi-crew' });
    hosts.push(host);
  }
  await Promise.all(hosts.map((host) => host.startRelay()));
  return {
    team,
    hosts,
    start: (dialect, manifest) => new CrewRun(hosts[0].root, { dialect }).start(TASKS, manifest),
  };
}

export const bodiesIn = (run, file) => run.lines(file).map(({ body }) => body);
export const gets = (run, to, body) =>
  until(`${to} to get "${body}"`, () => run.mailFor(to).find((line) => line.body === body));
export const mirrorOf = (run, host) =>
  until('the mirror', () => run.at(host.root).load() && run.at(host.root));

export async function outcomeOf(client, message) {
  const { id } = await client.send(message);
  return { id, ...(await client.status(id, { waitFor: 'delivered' })).deliveries[0] };
}
