// What connects Claude Code in one project. Both files are private to their user.
import { basename, dirname, join } from 'node:path';
import { projectsIn } from '../../../config/projects.js';
import { isObject } from '../../../core/text/json-text.js';
import { fileInGit } from '../../../workspace/tracked-files.js';
import {
  assertNoOtherServer,
  hookCommand,
  isHookCommand,
  isOurServer,
  SERVER_NAME,
  serverCommand,
} from '../../kit/commands.js';
import { JsonSettings } from '../../kit/json-settings.js';
import type { SettingsEdit, Project } from '../../port.js';
import { localSettingsFile, userStateFile } from '../places.js';
import { HOOK_EVENTS } from '../session/turn-state.js';
import { addTeammateHook, removeTeammateHook } from './teammate-hook.js';

/** They turn on SendMessage and the task tools. */
export const TEAM_VARIABLES = ['CLAUDE_CODE_EXPERIMENTAL_AGENT_TEAMS', 'CLAUDE_CODE_ENABLE_TODO_TOOLS'];
/** Lists the settings that the user had not made, so that only they are taken out again. */
const ADDED = ['env', 'ADDED_BY_POSTRIDER'];
export const OUR_TOOLS = `mcp__${SERVER_NAME}`;
const HOOK_TIMEOUT_S = 10;

/** The client files a folder's private servers under the main work tree of its repository. */
function keyOf(folder: string): string {
  const git = fileInGit(join(folder, '.claude'));
  if (!git) return folder;
  const repository = dirname(dirname(git.excludeFile));
  if (basename(repository) === '.git') return dirname(repository);
  return join(folder, ...git.relativePath.split('/').slice(1).fill('..'));
}

const serverKeys = (folder: string): string[] => ['projects', keyOf(folder), 'mcpServers', SERVER_NAME];

const isOurHook = (group: unknown): boolean =>
  isObject(group) &&
  Array.isArray(group.hooks) &&
  group.hooks.length === 1 &&
  group.hooks.every((hook) => isObject(hook) && isHookCommand(hook.command));

function addedIn(settings: JsonSettings): string[] {
  const listed = settings.get(ADDED);
  return typeof listed === 'string' ? listed.split(',') : [];
}

export function connectingEdits(project: Project): SettingsEdit[] {
  const server = { type: 'stdio', ...serverCommand(project) };
  const [state, keys] = [new JsonSettings(userStateFile()), serverKeys(project.folder)];
  assertNoOtherServer(state.get(keys), state.path);
  if (state.get(keys) === undefined) state.set(keys, server);
  // What the user or the client has added to our entry stays.
  else for (const [key, value] of Object.entries(server)) state.set([...keys, key], value);

  const settings = new JsonSettings(localSettingsFile(project.folder));
  const missing = TEAM_VARIABLES.filter((name) => settings.get(['env', name]) === undefined);
  for (const name of missing) settings.set(['env', name], '1');
  const added = [...missing, ...addTeammateHook(settings, project)];
  if (added.length > 0) settings.set(ADDED, [...new Set([...addedIn(settings), ...added])].join(','));
  settings.addItem(['permissions', 'allow'], OUR_TOOLS);
  const hooks = [{ type: 'command', command: hookCommand(project), timeout: HOOK_TIMEOUT_S }];
  for (const event of HOOK_EVENTS) settings.addItem(['hooks', event], { hooks }, isOurHook);
  return [
    state.edit('add the MCP server, for this project only'),
    settings.edit("turn on teams and tasks, add hooks, and allow Postrider's tools"),
  ];
}

export function disconnectingEdits({ home, client, folder }: Project): SettingsEdit[] {
  const state = new JsonSettings(userStateFile());
  const isShared = projectsIn(home).some(
    (other) => other.client === client && other.folder !== folder && keyOf(other.folder) === keyOf(folder),
  );
  if (!isShared && isOurServer(state.get(serverKeys(folder)))) state.remove(serverKeys(folder));

  const settings = new JsonSettings(localSettingsFile(folder));
  const added = addedIn(settings);
  for (const name of TEAM_VARIABLES) if (added.includes(name)) settings.remove(['env', name]);
  removeTeammateHook(settings, added);
  settings.remove(ADDED).removeItems(['permissions', 'allow'], (rule) => rule === OUR_TOOLS);
  for (const event of HOOK_EVENTS) settings.removeItems(['hooks', event], isOurHook);
  return [state.edit('remove the MCP server'), settings.edit('remove our variables, hooks and permission')];
}

export function notesOnSettings({ folder }: Project): string[] {
  const settings = new JsonSettings(localSettingsFile(folder));
  return TEAM_VARIABLES.filter(
    (name) =>
      !/^(1|true|yes|on)$/i.test(JSON.stringify(settings.get(['env', name]) ?? 1).replaceAll('"', '')),
  ).map(
    (name) => `${settings.path} turns ${name} off. Set it to "1", or the lead lacks some of its own tools.`,
  );
}
