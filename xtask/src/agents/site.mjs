// The vendor's site: serves its argument as every page. Claude Code fetches only over TLS.
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';

const serve = (_, response) => response.writeHead(200, { 'content-type': 'text/plain' }).end(process.argv[2]);
const identity = { key: readFileSync('/run/test/site.key'), cert: readFileSync('/run/test/site.crt') };
http.createServer(serve).listen(80, () => https.createServer(identity, serve).listen(443, () => console.log('ready')));
