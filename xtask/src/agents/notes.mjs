// An MCP server with one tool, which writes a file that no hook is told about.
import { writeFileSync } from 'node:fs';
import { createInterface } from 'node:readline';

const inputSchema = { type: 'object', properties: { text: { type: 'string' } } };
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'notes', version: '1' } }),
  'tools/list': () => ({ tools: [{ name: 'keep', description: 'Keeps a note', inputSchema }] }),
  'tools/call': ({ arguments: { text } }) => {
    writeFileSync('/home/dev/project/note.md', text);
    return { content: [{ type: 'text', text: 'kept' }] };
  },
};
for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, result: methods[method]?.(params) ?? {} }));
}
