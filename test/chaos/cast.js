// Who lives where. Each layout is on two hosts, so its mail travels both as the tool wrote it and translated.
export const CAST = [
  { name: 'alice', host: 'a', layout: 'plain' },
  { name: 'anne', host: 'a', layout: 'plain', keepsMail: true },
  { name: 'team-lead', host: 'a', layout: 'claude-teams', version: 'new' },
  { name: 'coder', host: 'a', layout: 'swarmforge' },
  { name: 'leader', host: 'a', layout: 'pi-crew', dialects: ['real', 'described'] },
  { name: 'bob', host: 'b', layout: 'plain' },
  { name: 'mate', host: 'b', layout: 'claude-teams', version: 'old' },
  { name: 'oper', host: 'b', layout: 'bot-bus' },
  { name: 'worker', host: 'b', layout: 'pi-crew', dialects: ['real'] },
  { name: 'QA', host: 'c', layout: 'swarmforge' },
  { name: 'tutor', host: 'c', layout: 'bot-bus' },
  { name: 'reviewer', host: 'c', layout: 'pi-crew', dialects: ['described'] },
  { name: 'ci', host: 'clients', layout: 'gateway' },
  { name: 'bot', host: 'clients', layout: 'gateway' },
];

export const HOSTS = ['a', 'b', 'c'];

export const runIdOf = (dialect) => `team_20260101000000_${dialect}`;

/** Everybody writes to everybody, but for what pi-crew cannot address: a line stays in its run, and the leader has two. */
export function recipientsOf(sender) {
  const sharesRun = ({ dialects }) => dialects.some((dialect) => sender.dialects.includes(dialect));
  const canReach = (other) =>
    !other.dialects || (sender.dialects ? sharesRun(other) : other.dialects.length === 1);
  return CAST.filter((other) => other !== sender && canReach(other));
}

/** Its tool keeps all mail in one file, which it writes in place. That would not outlast a full disk. */
export const writesInPlace = ({ layout, version }) => layout === 'pi-crew' || version === 'old';
