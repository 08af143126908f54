// What a spawned agent's parent is told of its end.
import type { AgentEnding } from '../config/spawn-folder.js';
import { formatDuration, MINUTE } from '../core/text/duration.js';

export const START_WITHIN_MS = MINUTE;

export type EndCause = 'exited' | 'stopped' | 'timed out';

interface Facts extends Omit<AgentEnding, 'failure'> {
  cause: EndCause;
  client: string | undefined;
  hasStarted: boolean | undefined;
}

function failureOf({ cause, client = '', hasStarted, exitCode }: Facts): string | undefined {
  if (cause === 'timed out')
    return `It was not ready after ${formatDuration(START_WITHIN_MS)}. Start ${client} once in that folder, and answer what it asks. Its screen showed:`;
  if (!hasStarted)
    return cause === 'stopped'
      ? 'It was stopped'
      : `It exited with code ${exitCode ?? 'unknown'} before it was ready`;
  if (cause === 'stopped' || exitCode === 0) return undefined;
  return exitCode === undefined
    ? 'It is gone without an exit code: it was killed, or its machine has restarted'
    : `It exited with code ${exitCode}`;
}

export function endingOf(facts: Facts): AgentEnding {
  const [failure, { client, output, exitCode }] = [failureOf(facts), facts];
  // The parent of a client that ends well has its mail, and no use for its last screen.
  return { failure, exitCode, output: client && !failure ? '' : output };
}
