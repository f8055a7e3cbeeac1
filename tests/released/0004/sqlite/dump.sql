BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0004');
CREATE TABLE approval (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	code VARCHAR NOT NULL, 
	call_id VARCHAR NOT NULL, 
	live BOOLEAN NOT NULL, 
	host VARCHAR NOT NULL, 
	terms TEXT NOT NULL, 
	prompt TEXT NOT NULL, 
	votes TEXT NOT NULL, 
	escalated INTEGER NOT NULL, 
	delivered_at DATETIME, 
	deadline DATETIME NOT NULL, 
	due_at DATETIME, 
	FOREIGN KEY(call_id) REFERENCES call (id) ON DELETE CASCADE, 
	UNIQUE (code)
);
INSERT INTO "approval" VALUES(1,'P7F5','fed385434ee3833a8c1929b0',0,'telegram','{"quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"timeout":"PT10M","routes":[],"escalations":[],"veto":false}','{"code":"P7F5","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":1}],"self_approval":true,"expires_in":"PT9M59.984401S","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":["Ana"],"outcome":"approved","closed_by":"Ana","note":"","options":null,"takes_text":false,"call_id":"fed385434ee3833a8c1929b0"}','[{"sender":{"account":"telegram:1001","name":"Ana","insider":false,"person":""},"place":{"channel":"telegram:-1001000000001","thread":"2"},"choice":1,"ref":{"id":"7","order":7,"at":"2026-12-29T17:41:19Z"},"received_at":"2026-12-29T17:41:20.003703Z","bare":false,"reason":"","has_read":false}]',0,'2026-12-29 17:41:19.988104','2026-12-29 17:51:19.988104',NULL);
INSERT INTO "approval" VALUES(2,'M3Q3','dda7e7e545662e86c735ae5d',0,'telegram','{"quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"timeout":"PT10M","routes":[],"escalations":[],"veto":false}','{"code":"M3Q3","requester":"Ana","channel":"telegram:-1001000000001","tool":"shell","call":"sh count.sh","why":"no rule allows this here.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":true,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"dda7e7e545662e86c735ae5d"}','[]',0,'2026-12-29 17:41:20.220448','2026-12-29 17:51:20.220448','2026-12-29 17:51:20.220448');
CREATE TABLE auditentry (
	seq INTEGER NOT NULL, 
	event VARCHAR NOT NULL, 
	hash VARCHAR NOT NULL, 
	line VARCHAR NOT NULL, 
	PRIMARY KEY (seq)
);
INSERT INTO "auditentry" VALUES(1,'policy.loaded','79f26453b699da187d18ca277605a3c84e88a628d453717c7460f41db302dff6','{"at":"2026-12-29T17:41:19.279926+00:00","channel":null,"event":"policy.loaded","hash":"79f26453b699da187d18ca277605a3c84e88a628d453717c7460f41db302dff6","policy_version":"8864f5caf908","prev":"0000000000000000000000000000000000000000000000000000000000000000","seq":1,"settings":"{\"people\":{\"ana\":{\"ids\":[\"telegram:1001\"],\"groups\":[]},\"ben\":{\"ids\":[\"telegram:1002\"],\"groups\":[]},\"dee\":{\"ids\":[\"telegram:1003\"],\"groups\":[]},\"eve\":{\"ids\":[\"telegram:1004\"],\"groups\":[]}},\"access\":{\"admins\":[\"dee\"],\"members\":[\"ana\",\"ben\"]},\"workspace\":{\"path\":\"/tmp/sayso-released/workspace\",\"sandbox\":\"off\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"},\"policy\":{\"rules\":[]},\"channels\":{\"telegram:-1001000000001\":{\"rules\":[],\"instructions\":\"\",\"locked\":false,\"workspace\":{\"path\":\"/tmp/sayso-released/work\",\"sandbox\":\"auto\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"}},\"telegram:1001\":{\"rules\":[],\"instructions\":\"\",\"locked\":false,\"workspace\":{\"path\":\"/tmp/sayso-released/work\",\"sandbox\":\"auto\",\"network\":true,\"read\":[],\"write\":[],\"env\":[],\"timeout\":\"PT5M\"}}},\"actions\":{},\"mcp\":{},\"agents\":{},\"hooks\":{}}"}');
INSERT INTO "auditentry" VALUES(2,'call.proposed','e5528876eb321f446ff2e11d646efc1ba5810cee65a854773f5141a052e7e1d8','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:19.919712+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","event":"call.proposed","from":null,"hash":"e5528876eb321f446ff2e11d646efc1ba5810cee65a854773f5141a052e7e1d8","note":"","prev":"79f26453b699da187d18ca277605a3c84e88a628d453717c7460f41db302dff6","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":2,"thread":"2","times":{"proposed":"2026-12-29T17:41:19.919712+00:00"},"to":"proposed","tool":"remember","turn":1}');
INSERT INTO "auditentry" VALUES(3,'call.waiting','33e338b9423f3d2c02a56a593db7967359dd0401fee2749e87eb254d240a9a71','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:19.946968+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","code":"P7F5","event":"call.waiting","from":"proposed","hash":"33e338b9423f3d2c02a56a593db7967359dd0401fee2749e87eb254d240a9a71","note":"","policy_version":"8864f5caf908","prev":"e5528876eb321f446ff2e11d646efc1ba5810cee65a854773f5141a052e7e1d8","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":3,"subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"proposed":"2026-12-29T17:41:19.919712+00:00","waiting":"2026-12-29T17:41:19.946968+00:00"},"to":"waiting","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."}}');
INSERT INTO "auditentry" VALUES(4,'prompt.shown','4fde7572596b33ccd5f16302735a1c42bccc71f1d243a3d2b59796a47c50f771','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:19.988104+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","code":"P7F5","event":"prompt.shown","hash":"4fde7572596b33ccd5f16302735a1c42bccc71f1d243a3d2b59796a47c50f771","message":"6","prev":"33e338b9423f3d2c02a56a593db7967359dd0401fee2749e87eb254d240a9a71","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":4,"shown":"Approval needed (P7F5), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","shown_in":"telegram:-1001000000001","tool":"remember","turn":1}');
INSERT INTO "auditentry" VALUES(5,'vote.counted','096d4e670d26facabebf0dd60ae8033975f60c4c14d95ab596d32225d76ec256','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:20.003703+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","code":"P7F5","event":"vote.counted","hash":"096d4e670d26facabebf0dd60ae8033975f60c4c14d95ab596d32225d76ec256","prev":"4fde7572596b33ccd5f16302735a1c42bccc71f1d243a3d2b59796a47c50f771","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":5,"tool":"remember","turn":1,"voter":{"account":"telegram:1001","at":"2026-12-29T17:41:20.003703+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}}');
INSERT INTO "auditentry" VALUES(6,'call.cleared','413af51f0a1cbe23978b95395e0d2cdca05958dd597eed3edd55a51d5d60622a','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:20.003703+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"P7F5","event":"call.cleared","from":"waiting","hash":"413af51f0a1cbe23978b95395e0d2cdca05958dd597eed3edd55a51d5d60622a","note":"","policy_version":"8864f5caf908","prev":"096d4e670d26facabebf0dd60ae8033975f60c4c14d95ab596d32225d76ec256","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":6,"shown":"Approval needed (P7F5), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:20.003703+00:00","proposed":"2026-12-29T17:41:19.919712+00:00","waiting":"2026-12-29T17:41:19.946968+00:00"},"to":"cleared","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:20.003703+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO "auditentry" VALUES(7,'call.started','3f51355905006c3decdacb61e6ef81011af08fd3ed2a3a222e7ed7f08f6997cd','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:20.031292+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"P7F5","event":"call.started","from":"cleared","hash":"3f51355905006c3decdacb61e6ef81011af08fd3ed2a3a222e7ed7f08f6997cd","note":"","policy_version":"8864f5caf908","prev":"413af51f0a1cbe23978b95395e0d2cdca05958dd597eed3edd55a51d5d60622a","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":7,"shown":"Approval needed (P7F5), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:20.003703+00:00","proposed":"2026-12-29T17:41:19.919712+00:00","started":"2026-12-29T17:41:20.031292+00:00","waiting":"2026-12-29T17:41:19.946968+00:00"},"to":"started","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:20.003703+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO "auditentry" VALUES(8,'call.ok','601ab1ab9976ec8da889eec6effab7fd25a3aa9c231c2ba9e0f6210c3343e61e','{"args":"{\"text\": \"The database is db-2 \ud83d\udc18\"}","at":"2026-12-29T17:41:20.031292+00:00","call":"fed385434ee3833a8c1929b0","channel":"telegram:-1001000000001","cleared_by":["telegram:1001"],"code":"P7F5","event":"call.ok","files_changed":[],"from":"started","hash":"601ab1ab9976ec8da889eec6effab7fd25a3aa9c231c2ba9e0f6210c3343e61e","note":"to undo: !memory remove 1","policy_version":"8864f5caf908","prev":"3f51355905006c3decdacb61e6ef81011af08fd3ed2a3a222e7ed7f08f6997cd","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"Saved.","seq":8,"shown":"Approval needed (P7F5), asked by Ana\nremember:\ntext: The database is db-2 \ud83d\udc18\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","subject":"text=''The database is db-2 \ud83d\udc18''","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"cleared":"2026-12-29T17:41:20.003703+00:00","ok":"2026-12-29T17:41:20.031292+00:00","proposed":"2026-12-29T17:41:19.919712+00:00","started":"2026-12-29T17:41:20.031292+00:00","waiting":"2026-12-29T17:41:19.946968+00:00"},"to":"ok","tool":"remember","turn":1,"verdict":{"effect":"ask","rules":[],"why":"it outlasts this conversation."},"votes":[{"account":"telegram:1001","at":"2026-12-29T17:41:20.003703+00:00","choice":"approve","in":"telegram:-1001000000001","message":"7","name":"Ana","person":"ana","reason":""}]}');
INSERT INTO "auditentry" VALUES(9,'policy.changed','6ad0f81d3b196eecc1b7361a85e1fb87d669af2749824328d6be3e71381b45f5','{"approved":false,"at":"2026-12-29T17:41:20.099605+00:00","by":{"account":"telegram:1003","name":"Dee","person":"dee"},"change":"allow shell \"touch *\"","channel":"telegram:-1001000000001","event":"policy.changed","grant":1,"hash":"6ad0f81d3b196eecc1b7361a85e1fb87d669af2749824328d6be3e71381b45f5","prev":"601ab1ab9976ec8da889eec6effab7fd25a3aa9c231c2ba9e0f6210c3343e61e","seq":9,"until":"2026-12-30T01:41:20.099605+00:00","uses":0}');
INSERT INTO "auditentry" VALUES(10,'schedule.added','cd4f215782f7b4efd2c109119f02d5e56ea5c3c90cd2276698f16e04191352f6','{"at":"2026-12-29T17:41:20.117652+00:00","by":{"account":"telegram:1001","name":"Ana","person":"ana"},"channel":"telegram:-1001000000001","event":"schedule.added","hash":"cd4f215782f7b4efd2c109119f02d5e56ea5c3c90cd2276698f16e04191352f6","prev":"6ad0f81d3b196eecc1b7361a85e1fb87d669af2749824328d6be3e71381b45f5","schedule":1,"seq":10,"text":"1: \"0 9 * * fri-sun\", next Fri 2027-01-01 09:00 Europe/Berlin, as Ana: water the plants"}');
INSERT INTO "auditentry" VALUES(11,'call.proposed','da372d2eb61a39023582f9fbe1b29e7fa043889e9fde3a550dac6e46a3eaeeea','{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:20.190196+00:00","call":"dda7e7e545662e86c735ae5d","channel":"telegram:-1001000000001","event":"call.proposed","from":null,"hash":"da372d2eb61a39023582f9fbe1b29e7fa043889e9fde3a550dac6e46a3eaeeea","note":"","prev":"cd4f215782f7b4efd2c109119f02d5e56ea5c3c90cd2276698f16e04191352f6","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":11,"thread":"2","times":{"proposed":"2026-12-29T17:41:20.190196+00:00"},"to":"proposed","tool":"shell","turn":2}');
INSERT INTO "auditentry" VALUES(12,'call.waiting','bdec60f6f1a5f2d75758bef4df2068748160198d1a8bce38f42e0cfd4f9aa8f5','{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:20.203019+00:00","call":"dda7e7e545662e86c735ae5d","channel":"telegram:-1001000000001","code":"M3Q3","event":"call.waiting","from":"proposed","hash":"bdec60f6f1a5f2d75758bef4df2068748160198d1a8bce38f42e0cfd4f9aa8f5","note":"","policy_version":"8864f5caf908+1","prev":"da372d2eb61a39023582f9fbe1b29e7fa043889e9fde3a550dac6e46a3eaeeea","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"result":"","seq":12,"subject":"sh count.sh","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"seconds":600.0,"self_approval":true,"veto":false},"thread":"2","times":{"proposed":"2026-12-29T17:41:20.190196+00:00","waiting":"2026-12-29T17:41:20.203019+00:00"},"to":"waiting","tool":"shell","turn":2,"verdict":{"effect":"ask","rules":[],"why":"no rule allows this here."}}');
INSERT INTO "auditentry" VALUES(13,'prompt.shown','485cea67f3813d8ddde6a16be75df18315dc8abf8b6c12f7854b16da7537d6ec','{"args":"{\"command\": \"sh count.sh\"}","at":"2026-12-29T17:41:20.220448+00:00","call":"dda7e7e545662e86c735ae5d","channel":"telegram:-1001000000001","code":"M3Q3","event":"prompt.shown","hash":"485cea67f3813d8ddde6a16be75df18315dc8abf8b6c12f7854b16da7537d6ec","message":"16","prev":"bdec60f6f1a5f2d75758bef4df2068748160198d1a8bce38f42e0cfd4f9aa8f5","requester":{"account":"telegram:1001","name":"Ana","person":"ana"},"seq":13,"shown":"Approval needed (M3Q3), asked by Ana\nshell:\nsh count.sh\nWhy: no rule allows this here.\n1 Approve\n2 Deny\n3 Approve, and allow exactly this here for an hour (admins)\nAna or an admin can reply 1 or 2. Expires in 10 min.","shown_in":"telegram:-1001000000001","tool":"shell","turn":2}');
CREATE TABLE bubble (
	conversation_id INTEGER NOT NULL, 
	slot VARCHAR NOT NULL, 
	position INTEGER NOT NULL, 
	message VARCHAR NOT NULL, 
	posted TEXT NOT NULL, 
	written_at DATETIME NOT NULL, 
	PRIMARY KEY (conversation_id, slot, position), 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
INSERT INTO "bubble" VALUES(1,'text:1:0',0,'5','{"tried_at":"2026-12-29T17:41:19.905679Z","ref":{"id":"5","order":5,"at":"2026-12-29T17:41:19Z"},"digest":"36bd79e5f9e73155","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:19.968460');
INSERT INTO "bubble" VALUES(1,'prompt:1',0,'6','{"tried_at":"2026-12-29T17:41:19.974100Z","ref":{"id":"6","order":6,"at":"2026-12-29T17:41:19Z"},"digest":"f27fea1d7c4d3605","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.026370');
INSERT INTO "bubble" VALUES(1,'calls:fed385434ee3833a8c1929b0',0,'8','{"tried_at":"2026-12-29T17:41:20.066365Z","ref":{"id":"8","order":8,"at":"2026-12-29T17:41:20Z"},"digest":"a7ed5babaa50176b","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.080808');
INSERT INTO "bubble" VALUES(1,'text:1:1',0,'9','{"tried_at":"2026-12-29T17:41:20.093374Z","ref":{"id":"9","order":9,"at":"2026-12-29T17:41:20Z"},"digest":"4b5007f9590c2321","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.096998');
INSERT INTO "bubble" VALUES(1,'ceef74eed54646df',0,'13','{"tried_at":"2026-12-29T17:41:20.117519Z","ref":{"id":"13","order":13,"at":"2026-12-29T17:41:20Z"},"digest":"df3a48974156ec8c","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.154627');
INSERT INTO "bubble" VALUES(1,'5664768a062f72c5',0,'14','{"tried_at":"2026-12-29T17:41:20.178979Z","ref":{"id":"14","order":14,"at":"2026-12-29T17:41:20Z"},"digest":"f8954f3979564dfa","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.189289');
INSERT INTO "bubble" VALUES(1,'text:2:0',0,'15','{"tried_at":"2026-12-29T17:41:20.199570Z","ref":{"id":"15","order":15,"at":"2026-12-29T17:41:20Z"},"digest":"f7ffaabe64ba4963","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.210323');
INSERT INTO "bubble" VALUES(1,'prompt:2',0,'16','{"tried_at":"2026-12-29T17:41:20.215171Z","ref":{"id":"16","order":16,"at":"2026-12-29T17:41:20Z"},"digest":"172eabd9a1546333","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.219319');
INSERT INTO "bubble" VALUES(2,'text:3:0',0,'18','{"tried_at":"2026-12-29T17:41:20.297267Z","ref":{"id":"18","order":18,"at":"2026-12-29T17:41:20Z"},"digest":"41a7240957298cde","resent":false,"growing":false,"stop":0}','2026-12-29 17:41:20.319550');
CREATE TABLE call (
	id VARCHAR NOT NULL, 
	turn_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	position INTEGER NOT NULL, 
	provider_id VARCHAR NOT NULL, 
	tool VARCHAR NOT NULL, 
	args VARCHAR NOT NULL, 
	seals TEXT NOT NULL, 
	digest VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	summary VARCHAR NOT NULL, 
	risk VARCHAR NOT NULL, 
	note VARCHAR NOT NULL, 
	result VARCHAR NOT NULL, 
	slot VARCHAR NOT NULL, 
	output VARCHAR NOT NULL, 
	unchecked BOOLEAN NOT NULL, 
	"check" VARCHAR NOT NULL, 
	replaced BOOLEAN NOT NULL, 
	changed TEXT NOT NULL, 
	witnesses TEXT NOT NULL, 
	evidence TEXT NOT NULL, 
	moved_at DATETIME NOT NULL, parent_id VARCHAR DEFAULT '' NOT NULL, part INTEGER DEFAULT '0' NOT NULL, memo VARCHAR DEFAULT '' NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(turn_id) REFERENCES turn (id) ON DELETE CASCADE
);
INSERT INTO "call" VALUES('fed385434ee3833a8c1929b0',1,1,0,'call_1_0','remember','{"text": "The database is db-2 🐘"}','[]','d79f17f7285954fa14b4fbb2b494d117e05fc1f9f31a06941bc4e51197b6dd40','ok','The database is db-2 🐘','write','to undo: !memory remove 1','Saved.','calls:fed385434ee3833a8c1929b0','',0,'',0,'[]','{"the tool''s definition":"dd1ffb278cb549414c232bf7e21f2295764d9882581f2382b7114880bdb30cde","the workspace''s settings":"079d27f3eb322c033c787a9752000eb9895cbd541c0602d29ad84136db475a81"}','{"shown":"Approval needed (P7F5), asked by Ana\nremember:\ntext: The database is db-2 🐘\nWhy: it outlasts this conversation.\n1 Approve\n2 Deny\nAna or an admin can reply 1 or 2. Expires in 10 min.","times":{"proposed":"2026-12-29T17:41:19.919712+00:00","waiting":"2026-12-29T17:41:19.946968+00:00","cleared":"2026-12-29T17:41:20.003703+00:00","started":"2026-12-29T17:41:20.031292+00:00","ok":"2026-12-29T17:41:20.031292+00:00"},"verdict":{"effect":"ask","why":"it outlasts this conversation.","rules":[]},"policy_version":"8864f5caf908","subject":"text=''The database is db-2 🐘''","code":"P7F5","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"self_approval":true,"veto":false,"seconds":600.0},"votes":[{"person":"ana","account":"telegram:1001","name":"Ana","choice":"approve","reason":"","in":"telegram:-1001000000001","message":"7","at":"2026-12-29T17:41:20.003703+00:00"}],"cleared_by":["telegram:1001"],"files_changed":[]}','2026-12-29 17:41:20.031292','',0,'');
INSERT INTO "call" VALUES('dda7e7e545662e86c735ae5d',2,1,0,'call_3_0','shell','{"command": "sh count.sh"}','[]','9416f4441494d63da977b6e344455f0bd5a0f7701d2c444098e1e31d69e9767f','waiting','sh count.sh','write','','','','',0,'',0,'[]','{"count.sh":"0023e4d526f3f449d35c5aaf96d0559604e8bbb78e36a54e37a442e3aa1ed4e7","the tool''s definition":"34edec9dc0782ce02253826cd9f431252450c219369e739435e51f9589154e2a","the workspace''s settings":"079d27f3eb322c033c787a9752000eb9895cbd541c0602d29ad84136db475a81"}','{"shown":"Approval needed (M3Q3), asked by Ana\nshell:\nsh count.sh\nWhy: no rule allows this here.\n1 Approve\n2 Deny\n3 Approve, and allow exactly this here for an hour (admins)\nAna or an admin can reply 1 or 2. Expires in 10 min.","times":{"proposed":"2026-12-29T17:41:20.190196+00:00","waiting":"2026-12-29T17:41:20.203019+00:00"},"verdict":{"effect":"ask","why":"no rule allows this here.","rules":[]},"policy_version":"8864f5caf908+1","subject":"sh count.sh","code":"M3Q3","terms":{"needs":[{"approvers":["requester","admins"],"quorum":1}],"self_approval":true,"veto":false,"seconds":600.0}}','2026-12-29 17:41:20.203019','',0,'');
CREATE TABLE conversation (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	host VARCHAR NOT NULL, 
	channel VARCHAR NOT NULL, 
	thread VARCHAR NOT NULL, 
	joined BOOLEAN NOT NULL, 
	history_after INTEGER NOT NULL, 
	CONSTRAINT uq_conversation_place UNIQUE (channel, thread)
);
INSERT INTO "conversation" VALUES(1,'telegram','telegram:-1001000000001','2',1,0);
INSERT INTO "conversation" VALUES(2,'telegram','telegram:-1001000000001','3',1,0);
CREATE TABLE copy (
	approval_id INTEGER NOT NULL, 
	conversation_id INTEGER NOT NULL, 
	ref TEXT NOT NULL, 
	delivered_at DATETIME, 
	closed_at DATETIME, 
	early TEXT NOT NULL, 
	PRIMARY KEY (approval_id, conversation_id), 
	FOREIGN KEY(approval_id) REFERENCES approval (id) ON DELETE CASCADE, 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
INSERT INTO "copy" VALUES(1,1,'{"id":"6","order":6,"at":"2026-12-29T17:41:19Z"}','2026-12-29 17:41:19.988104','2026-12-29 17:41:20.003703','[]');
INSERT INTO "copy" VALUES(2,1,'{"id":"16","order":16,"at":"2026-12-29T17:41:20Z"}','2026-12-29 17:41:20.220448',NULL,'[]');
CREATE TABLE enclosure (
	id INTEGER NOT NULL, 
	turn_id INTEGER NOT NULL, 
	name VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	media_type VARCHAR NOT NULL, 
	image BLOB NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(turn_id) REFERENCES turn (id) ON DELETE CASCADE
);
CREATE TABLE errand (
	id VARCHAR NOT NULL, 
	call_id VARCHAR NOT NULL, 
	host VARCHAR NOT NULL, 
	part VARCHAR NOT NULL, 
	queue VARCHAR NOT NULL, 
	action VARCHAR NOT NULL, 
	args VARCHAR NOT NULL, 
	shown VARCHAR NOT NULL, 
	risk VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	worker VARCHAR NOT NULL, 
	report VARCHAR NOT NULL, 
	tail VARCHAR NOT NULL, 
	silent INTEGER NOT NULL, 
	timeout FLOAT NOT NULL, 
	job_id BIGINT NOT NULL, 
	waited INTEGER NOT NULL, 
	told BOOLEAN NOT NULL, 
	due_at DATETIME NOT NULL, 
	PRIMARY KEY (id), 
	FOREIGN KEY(call_id) REFERENCES call (id) ON DELETE CASCADE
);
CREATE TABLE grant (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	host VARCHAR NOT NULL, 
	channel VARCHAR NOT NULL, 
	thread VARCHAR NOT NULL, 
	mode VARCHAR NOT NULL, 
	effect VARCHAR NOT NULL, 
	tool VARCHAR NOT NULL, 
	"match" VARCHAR, 
	digest VARCHAR NOT NULL, 
	witnesses TEXT NOT NULL, 
	approved_under VARCHAR NOT NULL, 
	"by" TEXT NOT NULL, 
	uses INTEGER NOT NULL, 
	expires_at DATETIME
);
INSERT INTO "grant" VALUES(1,'telegram','telegram:-1001000000001','2','','allow','shell','touch *','','[]','','{"account":"telegram:1003","name":"Dee","insider":false,"person":""}',0,'2026-12-30 01:41:20.099605');
CREATE TABLE inbox (
	"key" VARCHAR NOT NULL, 
	received_at DATETIME NOT NULL, 
	body VARCHAR NOT NULL, 
	PRIMARY KEY ("key")
);
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:4','2026-12-29 17:41:19.690434','');
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:7','2026-12-29 17:41:20.003703','');
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:10','2026-12-29 17:41:20.099605','');
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:11','2026-12-29 17:41:20.117652','');
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:12','2026-12-29 17:41:20.151556','');
INSERT INTO "inbox" VALUES('telegram:7000001:-1001000000001:17','2026-12-29 17:41:20.235129','');
CREATE TABLE incident (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	hook VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	conversation_id INTEGER NOT NULL, 
	folded BOOLEAN NOT NULL, 
	firing BOOLEAN NOT NULL, 
	members TEXT NOT NULL, 
	repeats INTEGER NOT NULL, 
	titles TEXT NOT NULL, 
	investigated_at DATETIME, 
	opened_at DATETIME NOT NULL, 
	seen_at DATETIME NOT NULL, 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
CREATE TABLE lease (
	role VARCHAR NOT NULL, 
	mark VARCHAR NOT NULL, 
	PRIMARY KEY (role)
);
CREATE TABLE memory (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	channel VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	"by" TEXT NOT NULL
);
INSERT INTO "memory" VALUES(1,'telegram:-1001000000001','The database is db-2 🐘','{"account":"telegram:1001","name":"Ana","insider":false,"person":""}');
CREATE TABLE outgoing (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	conversation_id INTEGER NOT NULL, 
	turn_id INTEGER, 
	slot VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	event VARCHAR NOT NULL, 
	pending BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	settled_at DATETIME, 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
INSERT INTO "outgoing" VALUES(1,1,1,'text:1:0','Text','{"text":"I will save that.","interrupted":false}',0,'2026-12-29 17:41:19.919712','2026-12-29 17:41:19.971753');
INSERT INTO "outgoing" VALUES(2,1,1,'prompt:1','Prompt','{"code":"P7F5","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"fed385434ee3833a8c1929b0"}',0,'2026-12-29 17:41:19.946968','2026-12-29 17:41:19.988104');
INSERT INTO "outgoing" VALUES(3,1,1,'prompt:1','Prompt','{"code":"P7F5","requester":"Ana","channel":"telegram:-1001000000001","tool":"remember","call":"text: The database is db-2 🐘","why":"it outlasts this conversation.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":1}],"self_approval":true,"expires_in":"PT9M59.984401S","requester_votes":true,"veto":false,"can_remember":false,"changed":[],"approved_by":["Ana"],"outcome":"approved","closed_by":"Ana","note":"","options":null,"takes_text":false,"call_id":"fed385434ee3833a8c1929b0"}',0,'2026-12-29 17:41:20.003703','2026-12-29 17:41:20.048167');
INSERT INTO "outgoing" VALUES(4,1,1,'calls:fed385434ee3833a8c1929b0','Activity','{"calls":[{"tool":"remember","summary":"The database is db-2 🐘","state":"ok","note":"to undo: !memory remove 1","output":"","id":"fed385434ee3833a8c1929b0"}],"requester":"telegram:1001"}',0,'2026-12-29 17:41:20.031292','2026-12-29 17:41:20.091069');
INSERT INTO "outgoing" VALUES(5,1,1,'text:1:1','Text','{"text":"Noted.","interrupted":false}',0,'2026-12-29 17:41:20.087280','2026-12-29 17:41:20.097816');
INSERT INTO "outgoing" VALUES(6,1,NULL,'ceef74eed54646df','Notice','{"text":"Policy changed in this channel for 8 h. To undo: !policy remove 1","block":"allow shell \"touch *\""}',0,'2026-12-29 17:41:20.099605','2026-12-29 17:41:20.165075');
INSERT INTO "outgoing" VALUES(7,1,NULL,'5664768a062f72c5','Notice','{"text":"Scheduled. To undo: !schedule remove 1","block":"1: \"0 9 * * fri-sun\", next Fri 2027-01-01 09:00 Europe/Berlin, as Ana: water the plants"}',0,'2026-12-29 17:41:20.117652','2026-12-29 17:41:20.193895');
INSERT INTO "outgoing" VALUES(8,1,2,'text:2:0','Text','{"text":"I will count.","interrupted":false}',0,'2026-12-29 17:41:20.190196','2026-12-29 17:41:20.213305');
INSERT INTO "outgoing" VALUES(9,1,2,'prompt:2','Prompt','{"code":"M3Q3","requester":"Ana","channel":"telegram:-1001000000001","tool":"shell","call":"sh count.sh","why":"no rule allows this here.","quorums":[{"approvers":["requester","admins"],"needed":1,"counted":0}],"self_approval":true,"expires_in":"PT10M","requester_votes":true,"veto":false,"can_remember":true,"changed":[],"approved_by":[],"outcome":null,"closed_by":"","note":"","options":null,"takes_text":false,"call_id":"dda7e7e545662e86c735ae5d"}',0,'2026-12-29 17:41:20.203019','2026-12-29 17:41:20.220448');
INSERT INTO "outgoing" VALUES(10,2,3,'text:3:0','Text','{"text":"The first half. alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha \n\nThe second half. omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega ","interrupted":false}',1,'2026-12-29 17:41:20.309049',NULL);
CREATE TABLE pass (
	digest VARCHAR NOT NULL, 
	session BOOLEAN NOT NULL, 
	sender TEXT NOT NULL, 
	expires_at DATETIME NOT NULL, 
	PRIMARY KEY (digest)
);
CREATE TABLE "rename" (
	old VARCHAR NOT NULL, 
	new VARCHAR NOT NULL, 
	PRIMARY KEY (old)
);
CREATE TABLE schedule (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	host VARCHAR NOT NULL, 
	conversation_id INTEGER NOT NULL, 
	"by" TEXT NOT NULL, 
	direct BOOLEAN NOT NULL, 
	cron VARCHAR NOT NULL, 
	zone VARCHAR NOT NULL, 
	tool VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	shown VARCHAR NOT NULL, 
	due_at DATETIME NOT NULL, 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
INSERT INTO "schedule" VALUES(1,'telegram',1,'{"account":"telegram:1001","name":"Ana","insider":false,"person":""}',0,'0 9 * * fri-sun','Europe/Berlin','','water the plants','water the plants','2027-01-01 08:00:00.000000');
CREATE TABLE spend (
	id INTEGER NOT NULL, 
	channel VARCHAR NOT NULL, 
	turn_id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	model VARCHAR NOT NULL, 
	input_tokens INTEGER NOT NULL, 
	output_tokens INTEGER NOT NULL, 
	usd FLOAT, 
	estimated BOOLEAN NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "spend" VALUES(1,'telegram:-1001000000001',1,'2026-12-29 17:41:19.919712','anthropic:fake-model',1660,35,NULL,0);
INSERT INTO "spend" VALUES(2,'telegram:-1001000000001',1,'2026-12-29 17:41:20.087280','anthropic:fake-model',1758,3,NULL,0);
INSERT INTO "spend" VALUES(3,'telegram:-1001000000001',2,'2026-12-29 17:41:20.190196','anthropic:fake-model',1764,31,NULL,0);
INSERT INTO "spend" VALUES(4,'telegram:-1001000000001',3,'2026-12-29 17:41:20.309049','anthropic:fake-model',1693,1812,NULL,0);
CREATE TABLE step (
	turn_id INTEGER NOT NULL, 
	number INTEGER NOT NULL, 
	text VARCHAR NOT NULL, 
	thinking VARCHAR NOT NULL, 
	seconds FLOAT NOT NULL, 
	ended_at DATETIME NOT NULL, 
	PRIMARY KEY (turn_id, number), 
	FOREIGN KEY(turn_id) REFERENCES turn (id) ON DELETE CASCADE
);
INSERT INTO "step" VALUES(1,1,'I will save that.','["anthropic:fake-model",[{"content":"This is worth a note.","signature":"signed-by-the-fake","provider_name":"anthropic","part_kind":"thinking"}]]',1.37946541000019351486e-01,'2026-12-29 17:41:19.919712');
INSERT INTO "step" VALUES(1,2,'Noted.','',2.11520599999630576348e-02,'2026-12-29 17:41:20.087280');
INSERT INTO "step" VALUES(2,1,'I will count.','["anthropic:fake-model",[{"content":"The script does the counting.","signature":"signed-by-the-fake","provider_name":"anthropic","part_kind":"thinking"}]]',0.0175156910000851,'2026-12-29 17:41:20.190196');
INSERT INTO "step" VALUES(3,1,'The first half. alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha alpha 

The second half. omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega omega ','',4.79573690000734131899e-02,'2026-12-29 17:41:20.309049');
CREATE TABLE turn (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	conversation_id INTEGER NOT NULL, 
	kind VARCHAR NOT NULL, 
	state VARCHAR NOT NULL, 
	sender TEXT NOT NULL, 
	person VARCHAR NOT NULL, 
	direct BOOLEAN NOT NULL, 
	echo BOOLEAN NOT NULL, 
	tool VARCHAR NOT NULL, 
	text VARCHAR NOT NULL, 
	seals TEXT NOT NULL, 
	unattended VARCHAR NOT NULL, 
	schedule_id INTEGER, 
	files TEXT NOT NULL, 
	joins_at TEXT NOT NULL, 
	earlier TEXT NOT NULL, 
	gather_until DATETIME, 
	steps INTEGER NOT NULL, 
	cut_offs INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	worked FLOAT NOT NULL, 
	thought FLOAT NOT NULL, 
	context VARCHAR NOT NULL, 
	stopped_by VARCHAR NOT NULL, 
	ending VARCHAR NOT NULL, 
	created_at DATETIME NOT NULL, 
	began_at DATETIME, 
	ended_at DATETIME, 
	FOREIGN KEY(conversation_id) REFERENCES conversation (id)
);
INSERT INTO "turn" VALUES(1,1,'say','done','{"account":"telegram:1001","name":"Ana","insider":false,"person":""}','ana',0,0,'','note where the database is','[]','',NULL,'[]','null','[]',NULL,2,0,0,1.59418931999994129e-01,1.59098600999982409121e-01,'earlier turns: 0, quoted messages: 0, files: 0, saved notes: 0','','','2026-12-29 17:41:19.690434','2026-12-29 17:41:19.727028','2026-12-29 17:41:20.087280');
INSERT INTO "turn" VALUES(2,1,'say','parked','{"account":"telegram:1001","name":"Ana","insider":false,"person":""}','ana',0,0,'','count once','[]','',NULL,'[]','null','[]',NULL,1,0,0,0.0175156910000851,0.0175156910000851,'earlier turns: 1, quoted messages: 0, files: 0, saved notes: 1','','','2026-12-29 17:41:20.151556','2026-12-29 17:41:20.161491',NULL);
INSERT INTO "turn" VALUES(3,2,'say','done','{"account":"telegram:1001","name":"Ana","insider":false,"person":""}','ana',0,0,'','answer at length','[]','',NULL,'[]','null','[]',NULL,1,0,0,4.80913510000391397625e-02,4.79573690000734131899e-02,'earlier turns: 0, quoted messages: 0, files: 0, saved notes: 1','','','2026-12-29 17:41:20.235129','2026-12-29 17:41:20.246462','2026-12-29 17:41:20.309049');
CREATE INDEX ix_auditentry_event ON auditentry (event);
CREATE INDEX ix_grant_channel ON grant (channel);
CREATE INDEX ix_grant_expires_at ON grant (expires_at);
CREATE INDEX ix_inbox_received_at ON inbox (received_at);
CREATE INDEX ix_memory_channel ON memory (channel);
CREATE INDEX ix_spend_day ON spend (channel, at);
CREATE INDEX ix_bubble_message ON bubble (message);
CREATE INDEX ix_bubble_written_at ON bubble (written_at);
CREATE INDEX ix_incident_conversation_id ON incident (conversation_id);
CREATE INDEX ix_incident_group ON incident (hook, "key");
CREATE INDEX ix_incident_seen_at ON incident (seen_at);
CREATE INDEX ix_outgoing_created_at ON outgoing (created_at);
CREATE INDEX ix_outgoing_queue ON outgoing (pending, conversation_id, id);
CREATE INDEX ix_outgoing_slot ON outgoing (slot);
CREATE INDEX ix_outgoing_turn_id ON outgoing (turn_id);
CREATE INDEX ix_schedule_due_at ON schedule (due_at);
CREATE INDEX ix_turn_conversation_id ON turn (conversation_id);
CREATE INDEX ix_turn_ended_at ON turn (ended_at);
CREATE INDEX ix_turn_queue ON turn (state, conversation_id);
CREATE INDEX ix_turn_rate ON turn (person, created_at);
CREATE INDEX ix_call_digest ON call (digest);
CREATE INDEX ix_call_state ON call (state);
CREATE INDEX ix_call_turn_id ON call (turn_id);
CREATE INDEX ix_enclosure_turn_id ON enclosure (turn_id);
CREATE INDEX ix_approval_call_id ON approval (call_id);
CREATE INDEX ix_approval_due_at ON approval (due_at);
CREATE INDEX ix_copy_conversation_id ON copy (conversation_id);
CREATE UNIQUE INDEX ix_errand_call_id ON errand (call_id);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('conversation',2);
INSERT INTO "sqlite_sequence" VALUES('turn',3);
INSERT INTO "sqlite_sequence" VALUES('outgoing',10);
INSERT INTO "sqlite_sequence" VALUES('approval',2);
INSERT INTO "sqlite_sequence" VALUES('memory',1);
INSERT INTO "sqlite_sequence" VALUES('grant',1);
INSERT INTO "sqlite_sequence" VALUES('schedule',1);
COMMIT;
