//! Verbs in Chinese, Japanese and Korean descriptions, which no space sets apart.

use super::Finding;
use crate::Category::{self, Destructive, Execute, Financial, Read, Write};

const VERBS: [(Category, &str); 5] = [
    (
        Read,
        "获取 獲取 查询 查詢 搜索 搜尋 读取 讀取 列出 查看 检索 返回 分析 计算 检查 取得 検索 一覧 表示 조회 검색",
    ),
    (
        Write,
        "创建 創建 新建 添加 新增 更新 修改 编辑 写入 保存 上传 发送 发布 设置 生成 恢复 导入 切换 作成 追加 送信 登録 생성 수정 추가 전송",
    ),
    (Execute, "执行 執行 运行 启动 重启 部署 调用 点击 実行 起動 실행"),
    (Destructive, "删除 刪除 移除 清空 清除 销毁 撤销 削除 消去 삭제"),
    (Financial, "支付 付款 转账 退款 下单 购买 提现 送金 購入 결제 송금"),
];

/// The verb of the first clause: its first in Chinese, and its last in the other two.
pub(super) fn finding(description: &str) -> Option<Finding> {
    if description.is_ascii() {
        return None;
    }
    let clause = description.trim_start().split(['。', '，', '\n', '.', ',']).next()?;
    // "Execute a read-only query" and "execute a search" are reads.
    let light = ["只读", "搜索", "检索"].iter().any(|object| clause.contains(object));
    let found = VERBS.iter().flat_map(|&(category, verbs)| {
        verbs.split(' ').filter_map(move |verb| Some((clause.find(verb)?, category, verb)))
    });
    let found = found.filter(|&(_, _, verb)| !(light && verb == "执行"));
    let verb_last =
        clause.contains(|it| matches!(it, '\u{3040}'..='\u{30ff}' | '\u{ac00}'..='\u{d7af}'));
    let (_, category, verb) = if verb_last { found.max() } else { found.min() }?;
    Some(Finding::new(category, format!("the description has the verb `{verb}`")))
}
