import type { AgentClient } from '../port.js';
import { planSetup, planUndo } from './extension.js';
import { GeminiSession } from './session.js';
import { launch } from './launch.js';

/** It has no way of its own to prompt an idle session, so it is woken through tmux. */
export const gemini: AgentClient = {
  name: 'gemini',
  defaultAgent: 'gemini',
  recognizes: (clientInfoName) => clientInfoName === 'gemini-cli-mcp-client',
  planSetup,
  planUndo,
  launch,
  sessionOf: (context) => new GeminiSession(context),
};
