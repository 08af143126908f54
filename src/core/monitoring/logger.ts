import { OpenProblems } from './open-problems.js';

/** Fields and messages never hold a body or a secret. A relay's warning that has a `file` shows among the failures in `status`. */
type LogMethod = (fields: Record<string, unknown>, message: string) => void;

/** Where the lines go, such as pino. */
interface LogSink {
  debug: LogMethod;
  info: LogMethod;
  warn: LogMethod;
  error: LogMethod;
  child(fields: Record<string, unknown>): LogSink;
}

/** How a part reports: what has happened as a line, and what is still wrong in `problems`. */
export interface Logger extends LogSink {
  readonly problems: OpenProblems;
  /** A child with a `team` field, and its children, report to that team alone. */
  child(fields: Record<string, unknown>): Logger;
}

export function loggerOn(sink: LogSink, problems = new OpenProblems()): Logger {
  return {
    debug: sink.debug.bind(sink),
    info: sink.info.bind(sink),
    warn: sink.warn.bind(sink),
    error: sink.error.bind(sink),
    problems,
    child(fields) {
      const team = typeof fields.team === 'string' ? fields.team : undefined;
      return loggerOn(sink.child(fields), new OpenProblems(problems, team));
    },
  };
}

/** The same log, which also passes each of its own and its children's warnings to a listener. */
export function onWarnings(log: Logger, listener: LogMethod): Logger {
  return {
    ...log,
    warn(fields, message) {
      log.warn(fields, message);
      listener(fields, message);
    },
    child: (fields) => onWarnings(log.child(fields), listener),
  };
}
