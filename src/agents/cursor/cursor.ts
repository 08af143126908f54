// Written from Cursor's documentation, and never run against it.
import { homedir } from 'node:os';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { isObject } from '../../core/text/json-text.js';
import {
  assertNoOtherServer,
  hookCommand,
  isHookCommand,
  isOurServer,
  SERVER_NAME,
  serverCommand,
} from '../kit/commands.js';
import { JsonSettings } from '../kit/json-settings.js';
import { isTracked } from '../kit/settings-files.js';
import type { AgentClient, SettingsEdit, Project } from '../port.js';
import { HookSession } from './hook-session.js';

const SERVER = ['mcpServers', SERVER_NAME];
const EVENTS = ['beforeSubmitPrompt', 'stop'];

const isOurHook = (hook: unknown): boolean => isObject(hook) && isHookCommand(hook.command);
const fileIn = (folder: string, name: string): string => join(folder, '.cursor', name);

/** Cursor has no private settings for a project, so the user's serve, unless they are in a repository of dotfiles. */
function settingsFor({ folder }: Project, name: string): JsonSettings {
  const users = fileIn(homedir(), name);
  return new JsonSettings(isTracked(users) ? fileIn(folder, name) : users);
}

function addServer(project: Project): SettingsEdit {
  const settings = settingsFor(project, 'mcp.json');
  assertNoOtherServer(settings.get(SERVER), settings.path);
  const { command, args } = serverCommand(project);
  // Cursor does not promise to start a server in the project.
  const entry = { command, args: [...args, '--folder', '${workspaceFolder}'] };
  if (settings.get(SERVER) === undefined) settings.set(SERVER, entry);
  else for (const [key, value] of Object.entries(entry)) settings.set([...SERVER, key], value);
  return settings.edit('add the MCP server');
}

function addHooks(project: Project): SettingsEdit {
  const settings = settingsFor(project, 'hooks.json');
  if (settings.get(['version']) === undefined) settings.set(['version'], 1);
  for (const event of EVENTS)
    settings.addItem(['hooks', event], { command: hookCommand(project) }, isOurHook);
  return settings.edit("add hooks for the agent's state and for waking");
}

function removalsIn(folder: string): SettingsEdit[] {
  const servers = new JsonSettings(fileIn(folder, 'mcp.json'));
  if (isOurServer(servers.get(SERVER))) servers.remove(SERVER);
  const hooks = new JsonSettings(fileIn(folder, 'hooks.json'));
  const before = hooks.get([]);
  for (const event of EVENTS) hooks.removeItems(['hooks', event], isOurHook);
  const isOnlyVersion = (settings: unknown): boolean => isDeepStrictEqual(settings, { version: 1 });
  if (isOnlyVersion(hooks.get([])) && !isOnlyVersion(before)) hooks.remove(['version']);
  return [servers.edit('remove the MCP server'), hooks.edit('remove the hooks')];
}

export const cursor: AgentClient = {
  name: 'cursor',
  defaultAgent: 'cursor',
  recognizes: (name) => /^cursor\b/i.test(name),

  planSetup: (project) => ({
    edits: [addServer(project), addHooks(project)],
    notes: [
      `Open this folder in Cursor, enable the MCP server "${SERVER_NAME}", and allow its tools when Cursor asks.`,
      "This set-up follows Cursor's documentation, and has not been tried with Cursor itself.",
    ],
  }),

  planUndo({ folder, hasSiblings }) {
    const folders = new Set([folder, homedir()]);
    if (hasSiblings) folders.delete(homedir());
    return { edits: [...folders].flatMap(removalsIn) };
  },

  sessionOf: (context) => new HookSession(context),
};
