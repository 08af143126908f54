// Task ids repeat across runs, so a run has to be chosen for mail from outside pi-crew.
import { PostriderError } from '../../../core/errors.js';
import { fieldsIn } from '../../../core/text/json-text.js';
import type { Mail } from '../../../core/mail/message.js';
import { quoted } from '../../../core/text/text.js';
import type { Crew } from '../crew.js';
import { LEADER } from '../line-format.js';
import type { Run } from '../run.js';

const listed = (runs: Run[]): string =>
  runs.map(({ id, state }) => (state.isLive ? id : `${id} (ended)`)).join(', ') || 'none';

/** Throws `not_found` for a run that may yet appear, and `invalid` if there are several. */
export function runFor(crew: Crew, runs: Run[], agent: string, { from, replyTo, content }: Mail): Run {
  const { runId, taskId, questionId } = fieldsIn(content.data);
  const named =
    crew.records.references.get(replyTo ?? '')?.run ?? (typeof runId === 'string' ? runId : undefined);
  if (named !== undefined) {
    const run = runs.find(({ id }) => id === named);
    if (run) return run;
    throw new PostriderError(
      'not_found',
      `"${agent}" has no run ${quoted(named)}. Its runs: ${listed(runs)}`,
    );
  }
  const live = runs.filter(({ state }) => state.isLive);
  const task = agent !== LEADER ? agent : typeof taskId === 'string' ? taskId : from;
  const candidates = [
    live.filter(
      ({ state }) => questionId && state.tasks?.some(({ wait }) => wait?.questionId === questionId),
    ),
    live.filter((run) => run.task(task)),
    agent === LEADER ? live.filter(({ state }) => state.hasManifest) : [],
    live.filter(({ state }) => agent === LEADER || !state.tasks),
  ].find((some) => some.length > 0);
  const [only, another] = candidates ?? [];
  if (only && !another) return only;
  throw candidates
    ? new PostriderError(
        'invalid',
        `"${agent}" is in several live runs: ${listed(candidates)}. Name one in data.runId, or to "postrider respond" as RUN:TASK`,
      )
    : new PostriderError('not_found', `"${agent}" is in no live run. Its host's runs: ${listed(runs)}`);
}
