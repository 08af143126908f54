import type { Present } from '../../broker/roll-call.js';
import type { Session } from '../../broker/team-link.js';
import { isoAt, SECOND } from '../../core/duration.js';
import { BULK_BYTES, type HostReport, MARK_SEEN_EVERY_MS } from '../../core/host-report.js';
import type { HostStatus } from '../../core/monitoring.js';
import { waitingOnHub } from './hub-backlog.js';

/** What a relay says may queue behind the largest record on the slowest link. */
const SLOWEST_WORD_MS = 45 * SECOND;

export interface CalledHost {
  host: HostStatus;
  present: Present[];
  /** Of a late host, it may be up to a minute old. */
  report?: HostReport;
  /** It is connected and has not answered, so nothing is known of its agents just now. */
  isSilent?: boolean;
  /** It has been away at least since then. */
  awaySince?: string;
}

/** By name. Each is asked once. */
export function callOnHosts(session: Session, how: { withReport: boolean }): Promise<CalledHost[]> {
  const names = session.roster().record.hosts.map(({ name }) => name);
  return Promise.all(names.sort().map((name) => callOn(session, name, how)));
}

async function callOn(session: Session, name: string, how: { withReport: boolean }): Promise<CalledHost> {
  const roster = session.roster();
  const answer = await session.rollCall.onHost(name, how);
  if (typeof answer === 'object') {
    const { report } = answer;
    const present = answer.present.filter(({ agent }) => roster.hasFolderOn(name, agent));
    return { host: { name, online: true, lastSeen: report?.at, version: report?.release }, present, report };
  }
  const seen = await session.presence.lastSeen(name);
  const host = { name, online: false, lastSeen: seen && isoAt(seen.atMs), version: seen?.release };
  const isSilent = answer === 'silent';
  if (!seen) return { host, present: [], isSilent };

  const agents = roster.record.agents.flatMap((one) => (roster.hasFolderOn(name, one.name) ? one.name : []));
  const late = session.rollCall.lateAnswerOf(name);
  const isAlive = isSilent && Date.now() - seen.atMs < MARK_SEEN_EVERY_MS + SLOWEST_WORD_MS;
  if (isSilent && (late ?? (isAlive && (seen.isSending ?? (await hasBulkComing(session, agents)))))) {
    const present = agents.map((agent) => ({ agent }));
    return { host: { ...host, online: true, isLate: true }, present, report: late?.report, isSilent };
  }
  // A relay that was killed or cut off may have lasted until its next mark was due.
  const awayAtMs = seen.atMs + (seen.hasLeft ? 0 : MARK_SEEN_EVERY_MS);
  const isKnown = seen.hasLeft ?? awayAtMs <= Date.now();
  return { host, present: [], isSilent, awaySince: isKnown ? isoAt(awayAtMs) : undefined };
}

async function hasBulkComing(session: Session, agents: string[]): Promise<boolean> {
  const waiting = await Promise.all(agents.map((agent) => waitingOnHub(session, agent)));
  return waiting.reduce((sum, { bytes }) => sum + bytes, 0) >= BULK_BYTES;
}
