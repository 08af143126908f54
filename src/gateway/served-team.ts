import { setMaxListeners } from 'node:events';
import { BoardKeeper } from '../board/board-keeper.js';
import type { Gates } from '../board/gates.js';
import { UsedIds } from '../board/used-ids.js';
import { keepStoreMark } from '../broker/store-marks.js';
import { type Session, type TeamAccess, TeamLink } from '../broker/team-link.js';
import type { Logger } from '../core/logger.js';
import { Loop } from '../platform/loop.js';
import { forgetTroubles } from '../platform/troubles.js';
import { Attendance } from './attendance.js';
import { Completions } from './completions.js';
import { TrafficLog } from './monitor/traffic-log.js';
import { QueueIntake } from './queue-intake.js';

/** All that a gateway runs for one team. */
export interface ServedTeam {
  team: string;
  link: TeamLink;
  boards: BoardKeeper;
  attendance: Attendance;
  gates: Gates;
  completions: Completions;
  intake: QueueIntake;
  traffic: TrafficLog;
  /** The server's setting, if it tells. */
  syncsEachWrite: (session: Session) => Promise<boolean | undefined>;
  log: Logger;
  closed: AbortSignal;
  close: () => Promise<void>;
}

/** What all teams of a gateway share. */
export interface Surroundings {
  gates: Gates;
  /** How `status` names this process, if it is a hub. */
  title?: string;
  /** On a hub: the file for the highest task id that it has seen. */
  usedIdsPath?: (access: TeamAccess) => string;
  /** Asks the server. */
  syncsEachWrite: () => Promise<boolean | undefined>;
}

export function openTeam(
  access: TeamAccess,
  { gates, title = 'a further gateway', usedIdsPath, syncsEachWrite }: Surroundings,
  log: Logger,
): ServedTeam {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const link = new TeamLink(access, log);
  const attendance = new Attendance(link, log, title);
  const run = async (): Promise<void> => link.roster && gates.announce(link.roster);
  const announcer = new Loop({ job: "name this gateway's gates", log, run });
  link.on('roster', announcer.wake);
  const traffic = new TrafficLog(link);
  const marks = new Map<string, string>();
  link.on('connect', (session) =>
    keepStoreMark(session, { get: (key) => marks.get(key), put: (key, mark) => marks.set(key, mark) }),
  );
  link.start();
  const boards = new BoardKeeper(link, log, new UsedIds(usedIdsPath?.(access)));
  const intake = new QueueIntake(link, boards, log);
  async function close(): Promise<void> {
    closing.abort();
    forgetTroubles(log);
    traffic.close();
    await Promise.all([announcer.stop(), intake.close(), attendance.close(), boards.close(), link.close()]);
  }
  const completions = new Completions(gates);
  // It takes a restart to change, which ends every session.
  const syncSettings = new WeakMap<Session, boolean | undefined>();
  return {
    team: access.team,
    link,
    boards,
    attendance,
    gates,
    completions,
    intake,
    traffic,
    async syncsEachWrite(session) {
      syncSettings.set(session, syncSettings.get(session) ?? (await syncsEachWrite().catch(() => undefined)));
      return syncSettings.get(session);
    },
    log,
    closed: closing.signal,
    close,
  };
}
