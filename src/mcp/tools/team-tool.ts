import type { Queue } from '../../client/tasks/task-types.js';
import { shortened } from '../../core/text/text.js';
import type { Agent } from '../../core/vocabulary.js';
import { pageOf, PEER_NOTE, peerText } from '../text/peer-text.js';
import { defineTool, offsetField } from './tool.js';
import type { Profile } from '../../client/spawns/spawn-types.js';
import { hasCode } from '../../core/errors.js';

function agentLines({ name, host, state, summary, instances, taskIds }: Agent): string[] {
  const facts = [
    state,
    ...(host ? [`on host ${host}`] : []),
    ...(instances.length > 0 ? [`runners: ${instances.length}`] : []),
    ...(taskIds.length > 0 ? [`holds task ${shortened(taskIds.join(', '), 200)}`] : []),
  ];
  return [`- ${name}: ${facts.join(', ')}`, ...(summary ? [peerText(shortened(summary, 200))] : [])];
}

const queueLine = ({ name, pending, inProgress }: Queue): string =>
  `- ${name}: ${pending} pending, ${inProgress} in progress`;

const profileLine = ({ name, host, client = 'a command', running, max, takesCode }: Profile): string =>
  `- ${name}: ${client} on host ${host}, ${running} of ${max} running${takesCode ? ', takes code' : ''}`;

export const team = defineTool({
  name: 'team',
  title: 'Show the team',
  description:
    'Show your own name, who is in the team and in what state, the task queues, and the profiles for spawn.',
  isReadOnly: true,
  input: { offset: offsetField },
  async run({ offset }, member, { signal }) {
    const { client, name } = member;
    const [agents, queues, profiles] = await Promise.all([
      client.agents({ signal }),
      client.queues.list({ signal }),
      client.spawns.profiles({ signal }).catch((error: unknown) => {
        if (!hasCode(error, 'unsupported')) throw error;
        return [];
      }),
    ]);
    const others = agents.filter((agent) => agent.name !== name);
    const held = member.tasks.ids();
    const lines = [
      `You are ${name}, in team ${member.team}.${held.length > 0 ? ` You hold task ${held.join(', ')}.` : ''}`,
      ...member.problems().map(({ text, fix }) => `A problem to tell your user: ${text}. ${fix}`),
      ...(others.some(({ summary }) => summary) ? [PEER_NOTE] : []),
      others.length > 0 ? 'Agents (mail waits for one that is offline):' : 'There is no other agent yet.',
      ...others.flatMap(agentLines),
      'Queues:',
      ...queues.map(queueLine),
      ...(profiles.length > 0 ? ['Profiles:', ...profiles.map(profileLine)] : []),
    ];
    return pageOf(lines.join('\n'), offset, (next) => `call team with offset ${next}`);
  },
});
