SELECT 'a'';', E'\';', "b;", $tag$ ; $2 $tag$ /* c /* ; */ */ FROM t$1 WHERE id = ANY($1); -- end
