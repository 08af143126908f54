import type { Session, TeamLink } from '../../broker/connection/team-link.js';
import type { Logger } from '../../core/monitoring/logger.js';
import { isNumbered, ownerEndsAtMs, registrationOf } from '../../core/team/session-names.js';
import { MINUTE } from '../../core/text/duration.js';
import { Loop } from '../../platform/async/loop.js';
import type { HubBacklog } from '../monitor/hub-backlog.js';
import { type Mailboxes, RETURN_MS } from './mailboxes.js';

/** What the first hub does for its gateway. */
export interface NumberedNames {
  /** How long one outlasts its last session. */
  keepMs: number;
  drop(team: string, agents: string[]): Promise<void>;
}

interface ExpiryOptions {
  link: TeamLink;
  mailboxes: Mailboxes;
  backlog: HubBacklog;
  names: NumberedNames;
  log: Logger;
}

/** Drops each numbered name that has had no session for long enough and has no mail, or whose token has expired. */
export function createNameExpiry({ link, mailboxes, backlog, names, log }: ExpiryOptions): Loop {
  const everyMs = Math.min(names.keepMs / 2, 10 * MINUTE);
  /** When each name was first found with no session and no record of its end, and that record's number. */
  const absent = new Map<string, { sequence: number; at: number }>();


  async function isUnused(session: Session, agent: string, origin: string): Promise<boolean> {
    const record = await session.agentSessions.read(agent);
    const { holder, storedAtMs } = record;
    if (holder?.origin === origin && !holder.stream)
      return Date.now() - storedAtMs >= names.keepMs && !(await backlog.waitingFor(session, agent)).backlog;
    // No gateway has seen its session end. Once that has had its time to come back, the end is recorded here.
    const isAbsent = !holder?.stream || (await mailboxes.check(session, agent)) === 'lost';
    const earlier = absent.get(agent);
    if (!isAbsent) absent.delete(agent);
    else if (earlier?.sequence !== record.sequence) absent.set(agent, { sequence: record.sequence, at: performance.now() });
    else if (performance.now() - earlier.at >= RETURN_MS) {
      await session.agentSessions.replace(agent, record, { id: holder?.id ?? '', origin });
      absent.delete(agent);
    }
    return false;
  }

  /** Returns how soon the next run is due. */
  async function dropUnused(session: Session): Promise<number | undefined> {
    const { record } = session.roster();
    const numbered = record.agents.filter(isNumbered).flatMap((agent) => {
      const registration = registrationOf(agent);
      return registration ? { ...registration, name: agent.name } : [];
    });
    const unused: string[] = [];
    let nextMs = everyMs;
    for (const agent of numbered) {
      const leftMs = ownerEndsAtMs(record, agent) - Date.now();
      if (leftMs <= 0 || (await isUnused(session, agent.name, agent.origin))) unused.push(agent.name);
      else nextMs = Math.min(nextMs, leftMs);
    }
    if (unused.length > 0) {
      // First, or the next agent of that name would look unused from its first moment.
      for (const agent of unused) await session.agentSessions.forget(agent);
      await names.drop(record.team, unused);
    }
    return numbered.length > 0 ? nextMs : undefined;
  }

  async function run(): Promise<number | undefined> {
    const { session } = link;
    if (!session) return undefined;
    return dropUnused(session).catch((error: unknown) => {
      if (!session.signal.aborted) throw error;
      return undefined;
    });
  }
  return new Loop({ job: 'drop unused numbered names', log, run });
}
