import { basename, join } from 'node:path';
import { PostriderError } from '../../core/errors.js';
import { quoted } from '../../core/text.js';
import { folderIn, statOf } from '../../platform/confined-files.js';
import { environment } from '../../platform/environment.js';
import type { Layout, LayoutOptions, Mount, MountContext, Place, Site } from '../layout.js';
import { onePerName } from '../one-per-name.js';
import { entriesOf, firstPathIn, pathsIn } from '../signs.js';
import { teamNameOf, whyNotAClientName } from './aliases.js';
import { ClientNames } from './client-names.js';
import { InboxReader } from './inbox-reader.js';
import { launchInstructions } from './launching.js';
import { LocalInbox } from './local-inbox.js';
import { Outgoing } from './outgoing.js';
import { LAYOUT_NAME, LEAD, slugOf, TeamPaths } from './paths.js';
import { makeInboxes, RosterKeeper } from './roster-keeper.js';
import { MISSING, replaceShared } from './shared-file.js';
import { makeTaskFolder, TaskFolder } from './task-folder.js';
import { agentsStartedIn, listing, newConfigText, readConfig, withMembers } from './team-config.js';
import { Threads } from './threads.js';

function open(site: Site, context: MountContext): Mount {
  const paths = new TeamPaths(site);
  const threads = new Threads(context);
  const names = new ClientNames(paths, context);
  const readerAt = onePerName((path) => new InboxReader(path));
  const readerOf = (name: string): InboxReader => readerAt(paths.inboxOf(name));
  const parts = { paths, context, threads, names, readerOf };
  const tasks = new TaskFolder(parts);
  const roster = new RosterKeeper(parts);
  const outgoing = new Outgoing({ ...parts, onAssignment: (id, by) => tasks.noteAssignment(id, by) });
  const inboxOf = onePerName((agent) => new LocalInbox(agent, parts));

  function places(): Place[] {
    const folder = paths.folder('inboxes');
    return [
      { holds: 'roster', folder: paths.folder('team') },
      { holds: 'agents', folder: paths.folder('team') },
      { holds: 'tasks', folder: paths.folder('tasks') },
      // Every inbox is in one folder, so one look covers them all.
      { holds: 'outgoing', folder, member: '*' },
      ...context
        .members()
        .flatMap(({ name, is }): Place[] =>
          is === 'local' ? [{ holds: 'delivered', folder, member: name }] : [],
        ),
    ];
  }

  return {
    tasks,
    acceptsIntoMemory: true,
    waking: { promptFor: (agent) => Promise.resolve(inboxOf(agent).prompt()) },
    places,
    problems: () => [...roster.problems(), ...outgoing.problems(), ...tasks.problems()],
    async tend() {
      await roster.tend();
      await threads.prune();
    },
    collect: (_member, intake) => outgoing.collect(intake),
    conclude(ticket, outcome) {
      outgoing.conclude(ticket, outcome);
      return Promise.resolve();
    },
    stage: (agent, deliveries) => inboxOf(agent).stage(deliveries),
    commit: (agent, tickets) => inboxOf(agent).commit(tickets),
    fateOf: (agent, ticket) => inboxOf(agent).fateOf(ticket),
    async discardStaged(agent) {
      await inboxOf(agent).discardStaged();
      await outgoing.dropSentTo(agent);
    },
    observe: (agent, delivered) => inboxOf(agent).observe(delivered),
  };
}

function chooseOptions(
  root: string,
  team: string,
  { nativeTeam = slugOf(team) }: LayoutOptions,
): LayoutOptions {
  const isSound = (name: string): boolean => /^[\w][\w .-]{0,127}$/.test(name);
  if (!isSound(nativeTeam) && nativeTeam !== slugOf(team))
    throw new PostriderError('invalid', `${quoted(nativeTeam)} is not the name of a Claude Code team`);
  // Its folder's name may be all that the user knows of it.
  const own = readConfig(new TeamPaths({ root, options: { nativeTeam } }).config)?.name;
  return { nativeTeam: own && isSound(own) && slugOf(own) === slugOf(nativeTeam) ? own : nativeTeam };
}

async function prepare(site: Site, agents: string[]): Promise<void> {
  const paths = new TeamPaths(site);
  await folderIn(paths.root, ...paths.names.team);
  const text = newConfigText(paths.team, { awaitsLead: agents.includes(LEAD) });
  if (!statOf(paths.config)) await replaceShared(paths.config, text, { version: MISSING });
  const config = readConfig(paths.config);
  const listed = new Map(config?.members.map(({ name }) => [teamNameOf(name), name]));
  const unlisted = agents.filter((agent) => !listed.has(agent));
  // So that they can be started before the relay is. If the client writes first, the relay lists them.
  if (config && unlisted.length > 0) {
    await replaceShared(
      paths.config,
      withMembers(
        config,
        unlisted.map((agent) => listing(agent, paths.team)),
        () => false,
      ),
      config,
    );
  }
  await makeInboxes(
    paths,
    agents.map((agent) => listed.get(agent) ?? agent),
  );
  await makeTaskFolder(paths);
}

/** Claude Code's Agent Teams. The root is its config folder. See docs/claude-teams.md. */
export const claudeTeamsLayout: Layout = {
  name: LAYOUT_NAME,
  canServe: false,
  spawnsAgents: true,
  recognizes(folder) {
    if (basename(folder) === '.claude') return 'its name';
    if (folder === environment('CLAUDE_CONFIG_DIR')) return 'CLAUDE_CONFIG_DIR';
    // Any project may have a folder named "teams". The client leaves it empty when its last team ends.
    if (entriesOf(join(folder, 'teams'))?.length === 0) return 'teams/';
    return firstPathIn(folder, ['teams/*/config.json', 'teams/*/inboxes/']);
  },
  chooseOptions,
  whyNotAnAgent: (name) =>
    whyNotAClientName(
      name,
      `Claude Code cannot have a teammate named ${quoted(name)}: use letters, digits, "_" and "-", with a letter or digit first`,
    ),
  findAgents(site) {
    const paths = new TeamPaths(site);
    return paths.isAlive ? agentsStartedIn(readConfig(paths.config)) : undefined;
  },
  prepare,
  needs(site) {
    const paths = new TeamPaths(site);
    const folders = (['team', 'inboxes', 'tasks'] as const).map((which) => paths.folder(which));
    const fix = 'Start the lead, or run "postrider mount" again';
    const text = paths.isAlive
      ? `${paths.config} is not a roster that the client can read`
      : `Claude Code has no team ${paths.team} in ${site.root}`;
    // The board's own `.lock` is a file that stays.
    const locks = folders.flatMap((folder) => pathsIn(folder, /.\.lock$/));
    return { folders, locks, lacks: paths.isAlive && readConfig(paths.config) ? [] : [{ text, fix }] };
  },
  instructions: (site, mounted) => launchInstructions(new TeamPaths(site), mounted),
  open,
};
