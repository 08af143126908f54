// What a session reports, on the wire. A problem travels with its age, so no two clocks are compared.
import { isoAt } from '../core/text/duration.js';
import type { SessionInfo, SessionProblem } from '../core/vocabulary.js';
import type {
  SessionInfo as WireInfo,
  SessionInfo__Output as ReadInfo,
} from './generated/postrider/v1/SessionInfo.js';
import type {
  SessionProblem as WireProblem,
  SessionProblem__Output as ReadProblem,
} from './generated/postrider/v1/SessionProblem.js';
import { msOf, sessionStateCodec, wireTime } from './wire-values.js';

/** Of one session. */
export const MAX_REPORTED_PROBLEMS = 5;

export function wireSessionProblem({ code, text, fix, since = '' }: SessionProblem): WireProblem {
  const ageMs = Math.max(0, Date.now() - Date.parse(since));
  return { code, text, fix, age: Number.isNaN(ageMs) ? null : wireTime(ageMs) };
}

export function sessionProblemFromWire({ code, text, fix, age }: ReadProblem): SessionProblem {
  const sinceMs = age && Math.max(0, Date.now() - Math.max(0, msOf(age)));
  return { code, text, fix, ...(sinceMs !== null && { since: isoAt(sinceMs) }) };
}

export function wireSession({ state, problems, ...session }: SessionInfo): WireInfo {
  return {
    ...session,
    state: state && sessionStateCodec.encode(state),
    problems: problems.map(wireSessionProblem),
  };
}

export function sessionFromWire({ client, host, problems, ...wire }: ReadInfo): SessionInfo {
  const state = sessionStateCodec.decode(wire.state);
  return {
    client,
    ...(host && { host }),
    ...(state && { state }),
    problems: problems.map(sessionProblemFromWire),
  };
}
