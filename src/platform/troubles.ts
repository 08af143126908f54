// What is still wrong in this process, for `postrider status`. Every part has a log, so the log says whose trouble it is.
import type { Logger } from '../core/logger.js';
import type { Problem } from '../core/monitoring.js';

/** One log's troubles. It is listed with its root only while it has any, so a child log costs nothing. */
class Troubles extends Map<unknown, Problem> {
  readonly parent: Troubles | undefined;
  readonly team: string | undefined;
  readonly listed: Set<Troubles>;
  isForgotten = false;

  constructor(parent?: Troubles, team = parent?.team) {
    super();
    this.parent = parent;
    this.team = team;
    this.listed = parent?.listed ?? new Set();
  }

  get counts(): boolean {
    return !this.isForgotten && (this.parent?.counts ?? true);
  }

  override set(key: unknown, problem: Problem): this {
    if (this.counts) this.listed.add(this);
    return super.set(key, problem);
  }

  override delete(key: unknown): boolean {
    const had = super.delete(key);
    if (this.size === 0) this.listed.delete(this);
    return had;
  }
}

const byLog = new WeakMap<Logger, Troubles>();

function troublesOf(log: Logger): Troubles {
  const troubles = byLog.get(log) ?? new Troubles();
  byLog.set(log, troubles);
  return troubles;
}

/**
 * What is still wrong of all that a log has been warned of. Whoever sets an entry, under itself as the key, deletes it.
 * A log with a `team` field, or a child of one, is that team's. Every team sees the rest, which must therefore name none.
 */
export const troublesIn = (log: Logger): Map<unknown, Problem> => troublesOf(log);

export const isSharedByTeams = (log: Logger): boolean => troublesOf(log).team === undefined;

/** The troubles of this process that concern that log's team: those that all teams share first. */
export function troublesOfTeam(log: Logger): Problem[] {
  const { listed, team } = troublesOf(log);
  return [...new Set([undefined, team])].flatMap((whose) =>
    [...listed].flatMap((troubles) => (troubles.team === whose ? [...troubles.values()] : [])),
  );
}

/** For when a log's owner has stopped. It covers the log's children too. */
export function forgetTroubles(log: Logger): void {
  const forgotten = troublesOf(log);
  forgotten.isForgotten = true;
  for (const troubles of forgotten.listed) if (!troubles.counts) forgotten.listed.delete(troubles);
}

/** A log whose children's troubles are found from it. */
export function trackingTroubles(log: Logger, troubles = new Troubles()): Logger {
  const tracking: Logger = {
    ...methodsOf(log),
    child(fields) {
      const team = typeof fields.team === 'string' ? fields.team : undefined;
      return trackingTroubles(log.child(fields), new Troubles(troubles, team));
    },
  };
  byLog.set(tracking, troubles);
  return tracking;
}

/** The same log, with the same troubles, that also passes each of its own and its children's warnings to a listener. */
export function overhearingWarnings(log: Logger, listener: Logger['warn']): Logger {
  const overhearing: Logger = {
    ...methodsOf(log),
    warn(fields, message) {
      log.warn(fields, message);
      listener(fields, message);
    },
    child: (fields) => overhearingWarnings(log.child(fields), listener),
  };
  byLog.set(overhearing, troublesOf(log));
  return overhearing;
}

const methodsOf = (log: Logger): Omit<Logger, 'child'> => ({
  debug: log.debug.bind(log),
  info: log.info.bind(log),
  warn: log.warn.bind(log),
  error: log.error.bind(log),
});
