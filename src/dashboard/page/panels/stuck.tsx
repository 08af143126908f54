import type { JSX } from 'preact';
import { between } from '../../../core/text/duration.js';
import type { TeamStatus } from '../../../core/monitoring/team-status.js';
import { counted, printable } from '../../../core/text/text.js';
import { Panel, Quiet } from './panel.js';

export function Stuck({ status }: { status: TeamStatus }): JSX.Element {
  const { problems, questions, failures, at } = status;
  const isProblem = (subject: string): boolean =>
    problems.some((one) => one.code === 'question_open' && one.subject === subject);
  const asked = questions.filter(({ id, taskId }) => !isProblem(String(taskId ?? id)));
  return (
    <Panel id="stuck" title="What is stuck">
      {problems.length + asked.length === 0 && <Quiet>Nothing.</Quiet>}
      <ul>
        {problems.map(({ text, fix, since }) => (
          <li key={text} class="problem">
            <strong>{printable(text)}</strong> {since && <span class="quiet">for {between(since, at)}</span>}
            <p>{printable(fix)}</p>
          </li>
        ))}
        {asked.map(({ id, from, to, body, since }) => (
          <li key={id}>
            {printable(`${from} asks ${to}: ${body}`)} <span class="quiet">for {between(since, at)}</span>
          </li>
        ))}
      </ul>
      {failures.length > 0 && (
        <details>
          <summary>{counted(failures.length, 'recent failure')}</summary>
          <ul>
            {failures.map((failure) => (
              <li key={failure.at + failure.subject}>
                <span class="quiet">{between(failure.at, at)} ago</span>{' '}
                {printable(`${failure.type} ${failure.subject}: ${failure.reason}`)}
              </li>
            ))}
          </ul>
        </details>
      )}
    </Panel>
  );
}
