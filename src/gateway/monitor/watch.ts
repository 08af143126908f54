import { followEvents } from '../../board/events.js';
import type { TeamEvent } from '../../core/monitoring/team-status.js';
import { RecentIds } from '../../core/mail/recent-ids.js';
import { agentOfOwner } from '../../core/task/task.js';
import { eventOfTask, storedEventOf } from '../../core/monitoring/team-events.js';
import type { Kind } from '../../core/vocabulary.js';
import type { Caller } from '../auth/caller.js';
import { maySee } from './trace.js';
import { eventsIn } from './traffic-log.js';

/** With the longest texts, still under the 4 MiB that gRPC clients take by default. */
const EVENTS_PER_WRITE = 256;

interface Watch {
  names: string[];
  types: string[];
  kinds: Kind[];
  recent: boolean;
  write: (update: { events: TeamEvent[]; hasGap?: boolean }) => Promise<void>;
}

function filterFor({ principal }: Caller, { names, types, kinds }: Watch): (event: TeamEvent) => boolean {
  const ofWantedKind = new RecentIds();
  return (event) => {
    const { type, kind, from = '', to = '', messageId = '' } = event;
    if (kind && kinds.includes(kind)) ofWantedKind.add(messageId);
    return (
      maySee(principal, event) &&
      (names.length === 0 || names.includes(agentOfOwner(from)) || names.includes(to)) &&
      (types.length === 0 || types.some((wanted) => `${type}.`.startsWith(`${wanted}.`))) &&
      (kinds.length === 0 || ofWantedKind.has(messageId))
    );
  };
}

/** It only ends with an error. */
export async function watchTeam(caller: Caller, watch: Watch): Promise<void> {
  const { session, traffic } = caller;
  const isWanted = filterFor(caller, watch);
  let cursor = watch.recent ? traffic.first : traffic.next;
  const { board } = await caller.boards.view(caller.signal);
  const position = await session.board.position();
  await watch.write({ events: [] });

  async function show(all: TeamEvent[], hasGap = false): Promise<void> {
    const events = all.filter(isWanted);
    if (hasGap) await watch.write({ events: [], hasGap });
    while (events.length > 0) await watch.write({ events: events.splice(0, EVENTS_PER_WRITE) });
  }
  async function followMail(signal: AbortSignal): Promise<void> {
    while (await traffic.changes.until(() => !signal.aborted && cursor < traffic.next, signal)) {
      const [hasGap, records] = [cursor < traffic.first, traffic.between(cursor, traffic.next)];
      cursor = traffic.next;
      const batches = records.map(async (observed) =>
        (await eventsIn(session, [observed])).flatMap((event) =>
          observed.holds === 'mail' ? [event, storedEventOf(event, observed.observedAtMs)] : event,
        ),
      );
      await show((await Promise.all(batches)).flat(), hasGap);
    }
  }
  async function followTasks(signal: AbortSignal): Promise<void> {
    for await (const update of followEvents(session.board, position, signal))
      if ('task' in update)
        await show(update.events.map((event) => eventOfTask(update.task, event, session.roster())));
  }
  await board.runStream(caller.signal, (signal) => Promise.all([followMail(signal), followTasks(signal)]));
}
