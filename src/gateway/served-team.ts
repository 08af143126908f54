import { setMaxListeners } from 'node:events';
import { BoardKeeper } from '../board/board-keeper.js';
import type { Gates } from '../board/gates.js';
import { type TeamAccess, TeamLink } from '../broker/team-link.js';
import type { Logger } from '../core/logger.js';
import { Loop } from '../platform/loop.js';
import { Attendance } from './attendance.js';
import { Completions } from './completions.js';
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
  log: Logger;
  closed: AbortSignal;
  close: () => Promise<void>;
}

export function openTeam(access: TeamAccess, gates: Gates, log: Logger): ServedTeam {
  const closing = new AbortController();
  setMaxListeners(0, closing.signal);
  const link = new TeamLink(access, log);
  const attendance = new Attendance(link, log);
  const run = async (): Promise<void> => link.roster && gates.announce(link.roster);
  const announcer = new Loop({ job: "name this gateway's gates", log, run });
  link.on('roster', announcer.wake);
  link.start();
  const boards = new BoardKeeper(link, log);
  const intake = new QueueIntake(link, boards, log);
  async function close(): Promise<void> {
    closing.abort();
    await Promise.all([announcer.stop(), intake.close(), attendance.close(), boards.close(), link.close()]);
  }
  const completions = new Completions(gates);
  return {
    team: access.team,
    link,
    boards,
    attendance,
    gates,
    completions,
    intake,
    log,
    closed: closing.signal,
    close,
  };
}
