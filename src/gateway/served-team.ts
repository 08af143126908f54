import { setMaxListeners } from 'node:events';
import { BoardLoader } from '../board/board-loader.js';
import type { Gates } from '../board/gates.js';
import { UsedIds } from '../board/index/used-ids.js';
import { keepCheckpoint } from '../broker/server/checkpoints.js';
import { type Session, type TeamAccess, TeamLink } from '../broker/connection/team-link.js';
import type { Logger } from '../core/monitoring/logger.js';
import { Loop } from '../platform/async/loop.js';
import { Presence } from './presence/presence.js';
import { Completions } from './tasks/completions.js';
import { TrafficLog } from './monitor/traffic-log.js';
import { QueueIntake } from './tasks/queue-intake.js';

/** All that a gateway runs for one team. */
export interface ServedTeam {
  team: string;
  link: TeamLink;
  boards: BoardLoader;
  attendance: Presence;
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
export interface GatewayContext {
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
  { gates, title = 'a further gateway', usedIdsPath, syncsEachWrite }: GatewayContext,
  log: Logger,
): ServedTeam {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const link = new TeamLink(access, log);
  const presence = new Presence(link, log, title);
  const run = async (): Promise<void> => link.roster && gates.announce(link.roster);
  const announcer = new Loop({ job: "name this gateway's gates", log, run });
  link.on('roster', announcer.wake);
  const traffic = new TrafficLog(link);
  const marks = new Map<string, string>();
  link.on('connect', (session) =>
    keepCheckpoint(session, { get: (key) => marks.get(key), put: (key, mark) => marks.set(key, mark) }),
  );
  link.start();
  const boards = new BoardLoader(link, log, new UsedIds(usedIdsPath?.(access)));
  const intake = new QueueIntake(link, boards, log);
  async function close(): Promise<void> {
    closing.abort();
    log.problems.close();
    traffic.close();
    await Promise.all([announcer.stop(), intake.close(), presence.close(), boards.close(), link.close()]);
  }
  const completions = new Completions(gates);
  // It takes a restart to change, which ends every session.
  const syncSettings = new WeakMap<Session, boolean | undefined>();
  return {
    team: access.team,
    link,
    boards,
    attendance: presence,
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
